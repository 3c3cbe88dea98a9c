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
 * Returns that line, and a function that ends the child and waits for it.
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
  return { line, stop };
}

export async function startConsole(kubeconfig) {
  const { line: url, stop } = await start('kubectl-olm', ['console', '--no-open'], {
    env: { KUBECONFIG: kubeconfig },
    ready: /^http:/,
    end: (child) => child.kill(),
  });
  return { url, origin: new URL(url).origin, stop };
}

/** Each folder becomes a CatalogSource of its name, in namespace olm. */
export async function startCluster(scratch, folders) {
  const { line, stop } = await start('olm-local-cluster', folders, {
    // A debug build takes far longer to load the corpus than any page takes.
    env: { OLM_TEST_PATIENCE: String((5 * PATIENCE_MS) / 1000) },
    ready: /^\{/,
    // It cleans up when its input closes.
    end: (child) => child.stdin.destroy(),
  });
  const { kubeconfig, registry } = JSON.parse(line);

  async function kubectl(args, input) {
    const running = promisify(execFile)('kubectl', ['--kubeconfig', kubeconfig, ...args], { maxBuffer: Infinity });
    running.child.stdin.end(input);
    return (await running).stdout.trim();
  }

  return {
    kubeconfig,
    registry,
    stop,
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
      const config = JSON.parse(await this.kubectl('config view --minify --flatten --output=json'));
      config.users[0].user = { token: await this.kubectl(`create token ${name} --namespace=default`) };
      const path = join(scratch, `${name}.kubeconfig`);
      writeFileSync(path, JSON.stringify(config));
      return path;
    },

    /** Installs a sample package in a namespace of its name, without the console, and approves its first plan. */
    async install(name, spec = {}) {
      const metadata = { name, namespace: name };
      await this.apply(
        { apiVersion: 'v1', kind: 'Namespace', metadata: { name } },
        { apiVersion: 'operators.coreos.com/v1', kind: 'OperatorGroup', metadata, spec: { targetNamespaces: [name] } },
        {
          apiVersion: 'operators.coreos.com/v1alpha1',
          kind: 'Subscription',
          metadata,
          spec: { name, source: 'samples', sourceNamespace: 'olm', ...spec },
        },
      );
      if (spec.installPlanApproval === 'Manual') {
        const plan = await eventually(async () => (await this.get(`installplans -n ${name}`)).items[0].metadata.name);
        await this.kubectl(`patch installplan ${plan} -n ${name} --type=merge --patch={"spec":{"approved":true}}`);
      }
      const timeout = `--timeout=${PATIENCE_MS}ms`;
      await this.kubectl(
        `wait csv/${name}.v1.0.0 -n ${name} --for=create --for=jsonpath={.status.phase}=Succeeded ${timeout}`,
      );
    },
  };
}
