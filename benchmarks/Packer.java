import java.io.IOException;
import java.nio.file.FileVisitResult;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.SimpleFileVisitor;
import java.nio.file.attribute.BasicFileAttributes;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.SequenceFile.CompressionType;
import org.apache.hadoop.io.SequenceFile.Writer;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.GzipCodec;

/** `Packer FOLDER URL none|gzip` walks a local folder into one SequenceFile, a record for each file. */
public class Packer {
  public static void main(String[] arguments) throws IOException {
    Path root = Path.of(arguments[0]);
    Configuration conf = new Configuration();
    GzipCodec gzip = new GzipCodec();
    gzip.setConf(conf);
    try (Writer writer = SequenceFile.createWriter(
        conf,
        Writer.file(new org.apache.hadoop.fs.Path(arguments[1])),
        Writer.keyClass(Text.class),
        Writer.valueClass(BytesWritable.class),
        arguments[2].equals("gzip")
            ? Writer.compression(CompressionType.RECORD, gzip)
            : Writer.compression(CompressionType.NONE))) {
      Files.walkFileTree(root, new SimpleFileVisitor<>() {
        @Override
        public FileVisitResult visitFile(Path file, BasicFileAttributes unused) throws IOException {
          writer.append(new Text(root.relativize(file).toString()), new BytesWritable(Files.readAllBytes(file)));
          return FileVisitResult.CONTINUE;
        }
      });
    }
  }
}
