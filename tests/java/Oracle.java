import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.*;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.mapred.FileSplit;
import org.apache.hadoop.mapred.SequenceFileRecordReader;
import org.apache.hadoop.util.ReflectionUtils;

/**
 * Reads and writes SequenceFiles with Hadoop's own classes. A Writable is spelt as its class and its content,
 * with a space between; a container's content is a count, followed by its items.
 */
@SuppressWarnings({"deprecation", "rawtypes", "unchecked"})
public class Oracle {
  static final Configuration conf = new Configuration();
  static final HexFormat hex = HexFormat.of();

  public static class Texts extends ArrayWritable {
    public Texts() {
      super(Text.class);
    }
  }

  public static void main(String[] arguments) throws Exception {
    conf.set("fs.file.impl", RawLocalFileSystem.class.getName());
    conf.setInt("io.seqfile.compress.blocksize", 400_000);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      Iterator<String> fields = Arrays.asList(line.split("\t", -1)).iterator();
      List<String> reply = new ArrayList<>(List.of("ok"));
      try {
        String command = fields.next();
        Path path = new Path(fields.next());
        switch (command) {
          case "write" -> write(path, fields);
          case "read" -> read(path, reply);
          default -> listSplits(path, fields, reply);
        }
        System.out.println(String.join("\t", reply));
      } catch (Exception error) {
        System.out.println("!" + error.toString().replace('\n', ' '));
      }
    }
  }

  /** Takes the layout, the codec, and then keys and values in turn, or "sync". */
  static void write(Path path, Iterator<String> fields) throws Exception {
    SequenceFile.CompressionType layout = SequenceFile.CompressionType.valueOf(fields.next());
    String codecClass = fields.next();
    CompressionCodec codec =
        codecClass.equals("None")
            ? null
            : (CompressionCodec) ReflectionUtils.newInstance(Class.forName(codecClass), conf);
    SequenceFile.Metadata metadata = new SequenceFile.Metadata();
    metadata.set(new Text("by"), new Text("Java"));
    SequenceFile.Writer writer = null;
    while (fields.hasNext()) {
      String field = fields.next();
      if (field.equals("sync")) {
        writer.sync();
        continue;
      }
      Writable key = parse(words(field));
      Writable value = parse(words(fields.next()));
      if (writer == null) {
        writer =
            SequenceFile.createWriter(
                conf,
                SequenceFile.Writer.file(path),
                SequenceFile.Writer.keyClass(key.getClass()),
                SequenceFile.Writer.valueClass(value.getClass()),
                SequenceFile.Writer.metadata(metadata),
                SequenceFile.Writer.compression(layout, codec));
      }
      writer.append(key, value);
    }
    writer.close();
  }

  /** Reuses one key and one value, as MapReduce and Spark do. */
  static void read(Path path, List<String> reply) throws Exception {
    try (SequenceFile.Reader reader = new SequenceFile.Reader(conf, SequenceFile.Reader.file(path))) {
      reply.add(reader.getMetadata().getMetadata().toString());
      Writable key = (Writable) ReflectionUtils.newInstance(reader.getKeyClass(), conf);
      Writable value = (Writable) ReflectionUtils.newInstance(reader.getValueClass(), conf);
      while (reader.next(key, value)) {
        reply.add(spell(key));
        reply.add(spell(value));
        WritableUtils.toByteArray(value); // A job must be able to write again what it read.
      }
    }
  }

  /** Takes starts and ends in turn, and gives the IntWritable keys of each split. */
  static void listSplits(Path path, Iterator<String> fields, List<String> reply) throws Exception {
    while (fields.hasNext()) {
      long start = Long.parseLong(fields.next());
      long length = Long.parseLong(fields.next()) - start;
      SequenceFileRecordReader reader =
          new SequenceFileRecordReader(conf, new FileSplit(path, start, length, (String[]) null));
      StringBuilder keys = new StringBuilder();
      for (Object key = reader.createKey(); reader.next(key, reader.createValue()); ) {
        keys.append(key).append(' ');
      }
      reader.close();
      reply.add(keys.toString());
    }
  }

  static Iterator<String> words(String spelling) {
    return Arrays.asList(spelling.split(" ", -1)).iterator();
  }

  static Writable parse(Iterator<String> words) {
    String name = words.next();
    String content = words.next();
    return switch (name) {
      case "Text" -> new Text(hex.parseHex(content));
      case "UTF8" -> new UTF8(new Text(hex.parseHex(content)).toString());
      case "BytesWritable" -> new BytesWritable(hex.parseHex(content));
      case "MD5Hash" -> new MD5Hash(content);
      case "ByteWritable" -> new ByteWritable(Byte.parseByte(content));
      case "ShortWritable" -> new ShortWritable(Short.parseShort(content));
      case "IntWritable" -> new IntWritable(Integer.parseInt(content));
      case "LongWritable" -> new LongWritable(Long.parseLong(content));
      case "VIntWritable" -> new VIntWritable(Integer.parseInt(content));
      case "VLongWritable" -> new VLongWritable(Long.parseLong(content));
      case "FloatWritable" -> new FloatWritable(Float.parseFloat(content));
      case "DoubleWritable" -> new DoubleWritable(Double.parseDouble(content));
      case "BooleanWritable" -> new BooleanWritable(Boolean.parseBoolean(content));
      case "NullWritable" -> NullWritable.get();
      case "Texts" -> {
        Writable[] items = new Writable[Integer.parseInt(content)];
        Arrays.setAll(items, i -> parse(words));
        Texts texts = new Texts();
        texts.set(items);
        yield texts;
      }
      default -> {
        Map map = name.equals("MapWritable") ? new MapWritable() : new SortedMapWritable();
        for (int i = Integer.parseInt(content); i > 0; i--) {
          map.put(parse(words), parse(words));
        }
        yield (Writable) map;
      }
    };
  }

  static String spell(Object writable) {
    String content;
    if (writable instanceof BinaryComparable bytes) {
      content = hex.formatHex(bytes.getBytes(), 0, bytes.getLength());
    } else if (writable instanceof UTF8) {
      content = hex.formatHex(new Text(writable.toString()).copyBytes());
    } else if (writable instanceof NullWritable) {
      content = "";
    } else if (writable instanceof Texts texts) {
      content =
          texts.get().length
              + Arrays.stream(texts.get()).map(item -> " " + spell(item)).collect(Collectors.joining());
    } else if (writable instanceof Map<?, ?> map) {
      content =
          map.size()
              + map.entrySet().stream()
                  .map(entry -> " " + spell(entry.getKey()) + " " + spell(entry.getValue()))
                  .sorted()
                  .collect(Collectors.joining());
    } else {
      content = writable.toString();
    }
    return writable.getClass().getSimpleName() + " " + content;
  }
}
