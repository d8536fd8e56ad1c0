import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.SequenceFile.CompressionType;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.CompressionCodec;
import org.apache.hadoop.util.ReflectionUtils;

/** Times Hadoop's classes at their best: no checksum files, large buffers, and objects made beforehand. */
public class CodecPeer {
  static final Configuration conf = new Configuration();
  static Text[] keys;
  static BytesWritable[] values;

  public static void main(String[] arguments) throws Exception {
    conf.set("fs.file.impl", RawLocalFileSystem.class.getName());
    conf.setInt("io.file.buffer.size", 131072);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = requests.readLine()) != null; ) {
      String[] fields = line.split("\t");
      long start = System.nanoTime();
      long result =
          switch (fields[0]) {
            case "load" -> load(fields[1], Integer.parseInt(fields[2]));
            case "write" -> write(new Path(fields[1]), fields[2], fields[3], Integer.parseInt(fields[4]));
            default -> read(new Path(fields[1]));
          };
      System.out.println("ok\t" + (System.nanoTime() - start) / 1e9 + "\t" + result);
    }
  }

  /** Cuts a file into values of one size. */
  static long load(String path, int size) throws Exception {
    byte[] data = Files.readAllBytes(Paths.get(path));
    keys = new Text[data.length / size];
    values = new BytesWritable[keys.length];
    for (int i = 0; i < keys.length; i++) {
      keys[i] = new Text("key-" + (10_000_000 + i));
      values[i] = new BytesWritable(Arrays.copyOfRange(data, i * size, (i + 1) * size));
    }
    System.gc();
    return keys.length;
  }

  static long write(Path path, String layout, String codecClass, int count) throws Exception {
    CompressionCodec codec =
        layout.equals("NONE")
            ? null
            : (CompressionCodec) ReflectionUtils.newInstance(Class.forName(codecClass), conf);
    try (Writer writer =
        SequenceFile.createWriter(
            conf,
            Writer.file(path),
            Writer.keyClass(Text.class),
            Writer.valueClass(BytesWritable.class),
            Writer.compression(CompressionType.valueOf(layout), codec))) {
      for (int i = 0; i < count; i++) {
        writer.append(keys[i], values[i]);
      }
    }
    return count;
  }

  /** Returns the bytes of all values. */
  static long read(Path path) throws Exception {
    Text key = new Text();
    BytesWritable value = new BytesWritable();
    long total = 0;
    try (SequenceFile.Reader reader = new SequenceFile.Reader(conf, SequenceFile.Reader.file(path))) {
      while (reader.next(key, value)) {
        total += value.getLength();
      }
    }
    return total;
  }
}
