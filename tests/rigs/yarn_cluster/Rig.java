import java.io.*;
import java.security.PrivilegedExceptionAction;
import java.util.*;
import java.util.concurrent.*;
import org.apache.hadoop.ha.HAServiceProtocol.*;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.minikdc.MiniKdc;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.yarn.api.protocolrecords.*;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.*;
import org.apache.hadoop.yarn.server.nodemanager.webapp.WebServer;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.*;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeDecommissioningEvent;
import org.apache.hadoop.yarn.server.security.ApplicationACLsManager;

/**
 * A stock ResourceManager and NodeManagers in one JVM, driven by one command a line on standard input.
 *
 * A master's container runs a process that only waits, and this JVM speaks for it: a JVM for each would be slow.
 */
public class Rig {
  static volatile ResourceManager manager;
  static final Map<String, NodeManager> nodes = new HashMap<>();
  static final Map<String, Master> masters = new ConcurrentHashMap<>();

  public static void main(String[] arguments) throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    PrintStream replies = System.out;
    System.setOut(System.err);
    Executors.newSingleThreadScheduledExecutor()
        .scheduleWithFixedDelay(() -> masters.values().forEach(Master::beat), 0, 100, TimeUnit.MILLISECONDS);
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = commands.readLine()) != null; ) {
      try {
        replies.println("ok " + run(line.split("\t", -1)));
      } catch (Throwable error) {
        error.printStackTrace();
        replies.println("failed " + error.toString().replace('\n', ' '));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  static Object run(String[] words) throws Exception {
    switch (words[0]) {
      case "kdc" -> {
        Properties settings = MiniKdc.createConf();
        settings.setProperty(MiniKdc.KDC_BIND_ADDRESS, "localhost");
        MiniKdc kdc = new MiniKdc(settings, new File(words[1]));
        kdc.start();
        kdc.createPrincipal(new File(words[1], "server.keytab"), "HTTP/localhost");
        kdc.createPrincipal(new File(words[1], "client.keytab"), "ann");
        return kdc.getKrb5conf();
      }
      case "manager" -> {
        manager = new ResourceManager();
        manager.init(configuration(words, 1));
        manager.start();
      }
      case "activate" -> manager.getRMContext().getRMAdminService()
          .transitionToActive(new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER));
      case "node" -> {
        NodeManager node = new Worker();
        node.init(configuration(words, 2));
        node.start();
        nodes.put(words[1], node);
      }
      case "label" -> {
        var labels = manager.getRMContext().getNodeLabelManager();
        labels.addToCluserNodeLabels(Set.of(NodeLabel.newInstance(words[2], true)));
        labels.replaceLabelsOnNode(Map.of(nodeId(words[1]), Set.of(words[2])));
      }
      case "sicken" -> nodes.get(words[1]).getNodeHealthChecker().reportException(new IOException(words[2]));
      case "decommission" -> manager.getRMContext().getDispatcher().getEventHandler()
          .handle(new RMNodeDecommissioningEvent(nodeId(words[1]), 3600));
      case "submit" -> {
        return submit(words[1], words[2], Integer.parseInt(words[3]));
      }
      case "ask" -> masters.get(words[1]).ask(words);
      case "refusal" -> {
        return masters.get(words[1]).refusal;
      }
      case "kill" -> {
        masters.remove(words[1]);
        manager.getClientRMService()
            .forceKillApplication(KillApplicationRequest.newInstance(ApplicationId.fromString(words[1])));
      }
      default -> throw new IllegalArgumentException(words[0]);
    }
    return "";
  }

  static YarnConfiguration configuration(String[] pairs, int start) {
    YarnConfiguration configuration = new YarnConfiguration();
    for (int at = start; at < pairs.length; at += 2) configuration.set(pairs[at], pairs[at + 1]);
    return configuration;
  }

  static NodeId nodeId(String name) {
    return nodes.get(name).getNMContext().getNodeId();
  }

  static <T> T as(UserGroupInformation user, PrivilegedExceptionAction<T> action) throws Exception {
    return user.doAs(action);
  }

  static ApplicationId submit(String user, String queue, int masterMemory) throws Exception {
    var service = manager.getClientRMService();
    ApplicationId id = service.getNewApplication(GetNewApplicationRequest.newInstance()).getApplicationId();
    List<String> wait = List.of("tail --pid=" + ProcessHandle.current().pid() + " -f /dev/null");
    var launch = ContainerLaunchContext.newInstance(Map.of(), Map.of(), wait, null, null, Map.of());
    var context = ApplicationSubmissionContext.newInstance(
        id, user + "-" + id.getId(), queue, Priority.newInstance(0), launch, false, true, 1,
        Resource.newInstance(masterMemory, 1));
    as(UserGroupInformation.createRemoteUser(user),
        () -> service.submitApplication(SubmitApplicationRequest.newInstance(context)));
    masters.put(id.toString(), new Master(id));
    return id;
  }

  /** Without its web pages: before Hadoop 3.5, a JVM serves only the web application that started last. */
  static class Worker extends NodeManager {
    @Override
    protected WebServer createWebServer(
        Context context, ResourceView view, ApplicationACLsManager acls, LocalDirsHandlerService directories) {
      return new WebServer(context, view, acls, directories) {
        @Override
        protected void serviceStart() {}
      };
    }
  }

  static class Master {
    final ApplicationId id;
    final List<ResourceRequest> asks = new ArrayList<>();
    UserGroupInformation identity;
    int lastResponse, priority;
    volatile String refusal = "";

    Master(ApplicationId id) {
      this.id = id;
    }

    /** After the application: count, memory, cores, GPUs and partition. */
    synchronized void ask(String[] words) {
      Resource size = Resource.newInstance(Integer.parseInt(words[3]), Integer.parseInt(words[4]));
      if (!words[5].equals("0")) size.setResourceValue("yarn.io/gpu", Integer.parseInt(words[5]));
      asks.add(ResourceRequest.newInstance(
          Priority.newInstance(++priority), ResourceRequest.ANY, size, Integer.parseInt(words[2]), true, words[6]));
    }

    synchronized void beat() {
      var service = manager.getApplicationMasterService();
      try {
        if (identity == null) {
          RMAppAttempt attempt = manager.getRMContext().getRMApps().get(id).getCurrentAppAttempt();
          if (attempt == null || attempt.getAppAttemptState() != RMAppAttemptState.LAUNCHED) return;
          var user = UserGroupInformation.createRemoteUser(attempt.getAppAttemptId().toString());
          user.addTokenIdentifier(attempt.getAMRMToken().decodeIdentifier());
          as(user, () -> service.registerApplicationMaster(RegisterApplicationMasterRequest.newInstance("", 0, "")));
          identity = user;
        }
        var request = AllocateRequest.newInstance(lastResponse, 0, List.copyOf(asks), List.of(), null);
        asks.clear();
        lastResponse = as(identity, () -> service.allocate(request)).getResponseId();
      } catch (Exception error) {
        error.printStackTrace();
        refusal = String.valueOf(error.getCause() == null ? error : error.getCause()).replace('\n', ' ');
      }
    }
  }
}
