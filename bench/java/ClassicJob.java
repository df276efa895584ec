import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;

/** The two jobs as Hadoop users write them: brands|cohort REDUCERS INPUT OUTPUT CACHED_FILE... */
public class ClassicJob {
    public static class Brands extends Mapper<LongWritable, Text, Text, Text> {
        private final Map<String, String> names = new HashMap<>();
        private final Text key = new Text(), value = new Text();

        @Override
        protected void setup(Context context) throws IOException {
            for (String line : Files.readAllLines(java.nio.file.Path.of("brand.txt"))) {
                String[] cells = line.split(" ");
                names.put(cells[0], cells[1]);
            }
        }

        @Override
        protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
            String[] cells = line.toString().split(" ");
            String name = names.get(cells[0]);
            if (name != null) {
                key.set(cells[0]);
                value.set(cells[1] + "\t" + cells[2] + "\t" + name);
                context.write(key, value);
            }
        }
    }

    public static class Classify extends Mapper<LongWritable, Text, Text, Text> {
        private Set<String> total, departments, books, everyone;
        private final Text key = new Text(), value = new Text();

        private static Set<String> load(String file, boolean withDepartment) throws IOException {
            Set<String> keys = new HashSet<>();
            try (var lines = Files.lines(java.nio.file.Path.of(file))) {
                lines.forEach(line -> keys.add(withDepartment ? line : line.substring(0, line.lastIndexOf('\t'))));
            }
            return keys;
        }

        @Override
        protected void setup(Context context) throws IOException {
            total = load("fubai_all.tsv", false);
            departments = load("fubai.tsv", true);
            books = load("book.tsv", false);
            everyone = load("everyone.tsv", false);
        }

        @Override
        protected void map(LongWritable offset, Text line, Context context) throws IOException, InterruptedException {
            String[] cells = line.toString().split("\t");
            int year = Integer.parseInt(cells[0].substring(0, 4));
            String department = cells[5], before = (year - 1) + "\t" + cells[9];
            boolean returns = department.equals("服百事业部总和") && total.contains(before)
                    || departments.contains(before + "\t" + department);
            String kind = returns ? "returning"
                    : books.contains(before) ? "converted" : everyone.contains(before) ? "other" : "new";
            key.set(year + "\t" + department + "\t" + kind);
            value.set(cells[9]);
            context.write(key, value);
        }
    }

    public static class CountDistinct extends Reducer<Text, Text, Text, Text> {
        @Override
        protected void reduce(Text key, Iterable<Text> values, Context context) throws IOException, InterruptedException {
            Set<String> customers = new HashSet<>();
            values.forEach(value -> customers.add(value.toString()));
            context.write(key, new Text(Integer.toString(customers.size())));
        }
    }

    public static void main(String[] arguments) throws Exception {
        Job job = Job.getInstance();
        job.setJarByClass(ClassicJob.class);
        if (arguments[0].equals("brands")) {
            job.setMapperClass(Brands.class);
        } else {
            job.setMapperClass(Classify.class);
            job.setReducerClass(CountDistinct.class);
        }
        job.setNumReduceTasks(Integer.parseInt(arguments[1]));
        job.setOutputKeyClass(Text.class);
        job.setOutputValueClass(Text.class);
        FileInputFormat.addInputPath(job, new Path(arguments[2]));
        FileOutputFormat.setOutputPath(job, new Path(arguments[3]));
        for (int at = 4; at < arguments.length; at++) {
            job.addCacheFile(new URI(arguments[at]));
        }
        System.exit(job.waitForCompletion(false) ? 0 : 1);
    }
}
