// A real control plane with the daemon, and consoles that serve it.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as pause } from 'node:timers/promises';
import { promisify } from 'node:util';

export const PATIENCE_MS = 1000 * Number(process.env.OLM_TEST_PATIENCE ?? 60);

/** Repeats a check until it no longer throws. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await pause(50);
    }
  }
}

/**
 * Starts one of the project's binaries, and waits for a line of its output that matches `ready`.
 * `end` ends the child process, and is also called if this process exits first.
 * Returns that line, the child's input, and a function that ends the child and waits for it.
 */
async function start(binary, args, { env, ready, end }) {
  const child = spawn(join(process.env.OLM_BIN, binary), args, {
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');

  const endChild = () => end(child);
  process.once('exit', endChild);
  child.once('exit', () => process.off('exit', endChild));

  const line = await new Promise((resolve, reject) => {
    createInterface(child.stdout).on('line', (text) => {
      if (ready.test(text)) resolve(text);
    });
    exited.then(([status]) => reject(new Error(`${binary} ended with status ${status}`)), reject);
  });

  async function stop() {
    endChild();
    await exited;
  }
  return { line, input: child.stdin, stop };
}

export async function startConsole(kubeconfig) {
  const { line: url, stop } = await start('kubectl-olm', ['console', '--no-open'], {
    env: { KUBECONFIG: kubeconfig },
    ready: /^http:/,
    end: (child) => child.kill(),
  });
  return { url, origin: new URL(url).origin, stop };
}

/** `args` are those of olm-local-cluster. Each folder among them becomes a global catalog of its name. */
export async function startCluster(scratch, args) {
  const { line, input, stop } = await start('olm-local-cluster', args, {
    // A debug build takes far longer to load the corpus than any page takes.
    env: { OLM_TEST_PATIENCE: String((5 * PATIENCE_MS) / 1000) },
    ready: /^\{/,
    // It cleans up when its input closes.
    end: (child) => child.stdin.destroy(),
  });
  const { kubeconfig, registry } = JSON.parse(line);

  async function kubectl(words, text) {
    const running = promisify(execFile)('kubectl', ['--kubeconfig', kubeconfig, ...words], { maxBuffer: Infinity });
    running.child.stdin.end(text);
    return (await running).stdout.trim();
  }

  return {
    kubeconfig,
    registry,
    stop,
    stopDaemon: () => input.write('stop-daemon\n'),
    kubectl: (command) => kubectl(command.split(' ')),
    get: async (what) => JSON.parse(await kubectl(['get', ...what.split(' '), '--output=json'])),
    apply: (...items) => kubectl(['apply', '--filename=-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items })),

    /** The kubeconfig of a new service account that has only these cluster-wide rules. */
    async userWith(name, rules) {
      await this.apply(
        { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace: 'default' } },
        { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', metadata: { name }, rules },
      );
      await this.kubectl(`create clusterrolebinding ${name} --clusterrole=${name} --serviceaccount=default:${name}`);
      return this.kubeconfigOf('default', name);
    },

    /** The kubeconfig of one who has Kubernetes' `admin` role in a new namespace, which has an OperatorGroup, and no more. */
    async namespaceAdmin(namespace) {
      await this.makeNamespace(namespace);
      await this.kubectl(`create serviceaccount owner -n ${namespace}`);
      await this.kubectl(
        `create rolebinding owner -n ${namespace} --clusterrole=admin --serviceaccount=${namespace}:owner`,
      );
      return this.kubeconfigOf(namespace, 'owner');
    },

    /** A kubeconfig for a service account, whose context is in its namespace. */
    async kubeconfigOf(namespace, name) {
      const config = JSON.parse(await this.kubectl('config view --minify --flatten --output=json'));
      config.users[0].user = { token: await this.kubectl(`create token ${name} --namespace=${namespace}`) };
      config.contexts[0].context.namespace = namespace;

      const path = join(scratch, `${namespace}-${name}.kubeconfig`);
      writeFileSync(path, JSON.stringify(config));
      return path;
    },

    /** Makes a namespace with an OperatorGroup that targets it. */
    makeNamespace(name) {
      const metadata = { name, namespace: name };
      return this.apply(
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
        { apiVersion: 'operators.coreos.com/v1', kind: 'OperatorGroup', metadata, spec: { targetNamespaces: [name] } },
      );
    },

    /** Subscribes to a sample package in a namespace of its name, without the console. */
    async subscribe(name, spec = {}) {
      await this.makeNamespace(name);
      await this.apply({
        apiVersion: 'operators.coreos.com/v1alpha1',
        kind: 'Subscription',
        metadata: { name, namespace: name },
        spec: { name, source: 'samples', sourceNamespace: 'olm', ...spec },
      });
    },

    /** Subscribes, approves the first plan, and waits until version 1.0.0 runs. */
    async install(name, spec = {}) {
      await this.subscribe(name, spec);
      if (spec.installPlanApproval === 'Manual') {
        const plan = await eventually(async () => (await this.get(`installplans -n ${name}`)).items[0].metadata.name);
        await this.kubectl(`patch installplan ${plan} -n ${name} --type=merge --patch={"spec":{"approved":true}}`);
      }

      // kubectl heeds only the last `--for`.
      const wait = `wait csv/${name}.v1.0.0 -n ${name} --timeout=${PATIENCE_MS}ms`;
      await this.kubectl(`${wait} --for=create`);
      await this.kubectl(`${wait} --for=jsonpath={.status.phase}=Succeeded`);
    },
  };
}
