import java.io.File;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Locale;
import java.util.zip.CRC32;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.co.ProcessJoinFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.util.Collector;

/**
 * The benchmark's window and join on Flink. The arguments are a broker and one topic, for the window, or two, for the
 * join. There is no sink: results go into a checksum. The job runs twice, so that the second run is of compiled code,
 * and the program prints that run's CPU and wall time in nanoseconds, its count of results and their checksum.
 */
public class Peer {
  static long results, checksum;

  public static class Timed {
    public long millis;
  }

  public static class Traffic extends Timed {
    public String uri;
    public long requests, bytes;
  }

  public static class Request extends Timed {
    public long id, bytes;
    public String address, method, uri, protocol, referer, agent;
    public int status;
    public float seconds;
  }

  public static class Login extends Timed {
    public long id;
    public String user;
  }

  /** A parser knows the workload, and checks no more than it needs to read it. */
  abstract static class Parser<T> extends AbstractDeserializationSchema<T> {
    static final DateTimeFormatter LOCAL = DateTimeFormatter.ofPattern("dd/MMM/yyyy:HH:mm:ss Z", Locale.ENGLISH);
    String line, lastTime;
    int at;
    long lastMillis;

    abstract T parse();

    @Override
    public T deserialize(byte[] message) {
      line = new String(message, StandardCharsets.ISO_8859_1);
      at = 0;
      return parse();
    }

    /** Goes on so many characters after the next end, and returns where that end is. */
    int pass(char end, int skip) {
      at = line.indexOf(end, at) + skip;
      return at - skip;
    }

    String text(char end, int skip) {
      return line.substring(at, pass(end, skip));
    }

    long number(char end, int skip) {
      return Long.parseLong(line, at, pass(end, skip), 10);
    }

    long millis(String time) {
      if (!time.equals(lastTime)) {
        lastTime = time;
        lastMillis = (time.endsWith("Z") ? Instant.parse(time) : OffsetDateTime.parse(time, LOCAL).toInstant()).toEpochMilli();
      }
      return lastMillis;
    }
  }

  static class TrafficParser extends Parser<Traffic> {
    Traffic parse() {
      var t = new Traffic();
      pass('[', 1);
      t.millis = millis(text(']', 3));
      pass(' ', 1);
      t.uri = text(' ', 1);
      pass('"', 2);
      pass(' ', 1);
      t.bytes = number(' ', 2);
      t.requests = 1;
      return t;
    }
  }

  static class RequestParser extends Parser<Request> {
    Request parse() {
      var r = new Request();
      r.address = text(' ', 1);
      pass('[', 1);
      r.millis = millis(text(']', 3));
      r.method = text(' ', 1);
      r.uri = text(' ', 1);
      r.protocol = text('"', 2);
      r.status = (int) number(' ', 1);
      r.bytes = number(' ', 2);
      r.referer = text('"', 3);
      r.agent = text('"', 2);
      r.seconds = Float.parseFloat(text(' ', 1));
      r.id = Long.parseLong(line, at, line.length(), 10);
      return r;
    }
  }

  static class LoginParser extends Parser<Login> {
    Login parse() {
      var l = new Login();
      pass(':', 1);
      l.id = number(',', 1);
      pass(':', 2);
      l.millis = millis(text('"', 2));
      pass(',', 1);
      pass(':', 2);
      l.user = text('"', 1);
      return l;
    }
  }

  static <T extends Timed> DataStream<T> read(StreamExecutionEnvironment env, String broker, String topic, Parser<T> parser) {
    var source = KafkaSource.<T>builder().setBootstrapServers(broker).setTopics(topic).setValueOnlyDeserializer(parser)
        .setStartingOffsets(OffsetsInitializer.earliest()).setBounded(OffsetsInitializer.latest()).build();
    var watermarks = WatermarkStrategy.<T>forMonotonousTimestamps().withTimestampAssigner((row, stamp) -> row.millis);
    return env.fromSource(source, watermarks, topic);
  }

  static void window(DataStream<Traffic> traffic) {
    traffic.keyBy(t -> t.uri, Types.STRING).window(TumblingEventTimeWindows.of(Duration.ofMinutes(1)))
        .reduce((sum, t) -> {
          sum.requests += t.requests;
          sum.bytes += t.bytes;
          return sum;
        })
        .filter(sum -> {
          results += sum.requests;
          checksum += crc(sum.uri) * (sum.millis / 60_000) * sum.bytes;
          return false;
        });
  }

  static void join(DataStream<Request> requests, DataStream<Login> logins) {
    requests.keyBy(r -> r.id, Types.LONG).intervalJoin(logins.keyBy(l -> l.id, Types.LONG))
        .between(Duration.ofSeconds(-30), Duration.ofSeconds(30))
        .process(new ProcessJoinFunction<Request, Login, Long>() {
          @Override
          public void processElement(Request r, Login l, Context context, Collector<Long> out) {
            results++;
            checksum += crc(l.user) * (r.id + 1) * (r.bytes + r.agent.length());
          }
        });
  }

  static long crc(String text) {
    var crc = new CRC32();
    crc.update(text.getBytes(StandardCharsets.ISO_8859_1));
    return crc.getValue();
  }

  static void run(String[] args) throws Exception {
    var config = new Configuration();
    config.setString("execution.checkpointing.interval", "1s");
    config.setString("execution.checkpointing.dir", new File("checkpoints").toURI().toString());
    config.setString("pipeline.object-reuse", "true");
    config.setString("pipeline.generic-types", "false"); // Kryo would be slow, so its use is an error.
    config.setString("restart-strategy.type", "none");
    config.setString("rest.bind-address", "127.0.0.1");
    config.setString("jobmanager.bind-host", "127.0.0.1");
    var env = StreamExecutionEnvironment.createLocalEnvironment(1, config);
    if (args.length == 2) {
      window(read(env, args[0], args[1], new TrafficParser()));
    } else {
      join(read(env, args[0], args[1], new RequestParser()), read(env, args[0], args[2], new LoginParser()));
    }
    results = checksum = 0;
    env.execute();
  }

  static long cpu() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  public static void main(String[] args) throws Exception {
    run(args);
    long cpu = cpu(), began = System.nanoTime();
    run(args);
    System.out.printf("result: %d %d %d %s%n", cpu() - cpu, System.nanoTime() - began, results, Long.toUnsignedString(checksum));
    System.exit(0);
  }
}
