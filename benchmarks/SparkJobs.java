import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.compress.GzipCodec;
import org.apache.hadoop.mapred.SequenceFileOutputFormat;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.util.SerializableConfiguration;
import scala.Tuple2;

/** `SparkJobs zip|extract SOURCE DEST`: the usual Spark answers to small files, with no Python in the way. */
public class SparkJobs {
  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      if (arguments[0].equals("zip")) {
        zip(spark, arguments[1], arguments[2]);
      } else {
        extract(spark, arguments[1], arguments[2]);
      }
    }
  }

  private static void zip(JavaSparkContext spark, String folder, String dest) {
    spark.hadoopConfiguration().setBoolean("mapreduce.input.fileinputformat.input.dir.recursive", true);
    spark.binaryFiles(folder, spark.defaultParallelism())
        .mapToPair(file -> new Tuple2<>(
            new Text(file._1().substring(folder.length() + 1)), new BytesWritable(file._2().toArray())))
        .saveAsHadoopFile(dest, Text.class, BytesWritable.class, SequenceFileOutputFormat.class, GzipCodec.class);
  }

  private static void extract(JavaSparkContext spark, String source, String folder) {
    SerializableConfiguration shipped = new SerializableConfiguration(spark.hadoopConfiguration());
    spark.sequenceFile(source, Text.class, BytesWritable.class, spark.defaultParallelism())
        .foreachPartition(records -> {
          Configuration conf = shipped.value();
          FileSystem store = new Path(folder).getFileSystem(conf);
          while (records.hasNext()) {
            Tuple2<Text, BytesWritable> record = records.next();
            try (FSDataOutputStream file = store.create(new Path(folder, record._1().toString()))) {
              file.write(record._2().getBytes(), 0, record._2().getLength());
            }
          }
        });
  }
}
