// A real Alertmanager that sends its alerts to a daemon.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

import { freePort, until } from './daemon.js';

export class Alertmanager {
  #folder = mkdtempSync(join(tmpdir(), 'deja-alertmanager-'));
  #process;
  #url;

  static async start(daemon) {
    const started = new Alertmanager();
    const address = `127.0.0.1:${await freePort()}`;
    writeFileSync(join(started.#folder, 'config.yml'), JSON.stringify({
      route: { receiver: 'deja', group_wait: '0s', group_interval: '200ms' },
      receivers: [{ name: 'deja', webhook_configs: [{ url: `${daemon.url}/v1/events`, send_resolved: true }] }],
    }));
    const args = ['--config.file=config.yml', `--web.listen-address=${address}`, '--cluster.listen-address=', '--storage.path=data'];
    started.#process = spawn('prometheus-alertmanager', args, { cwd: started.#folder, stdio: 'ignore' });
    started.#url = `http://${address}`;
    await until('Alertmanager', () => fetch(`${started.#url}/-/ready`).then((response) => response.ok, () => false));
    return started;
  }

  async send(alert) {
    const response = await fetch(`${this.#url}/api/v2/alerts`, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify([alert]) });
    assert.ok(response.ok, await response.text());
  }

  async stop() {
    if (this.#process.kill()) await once(this.#process, 'exit');
    rmSync(this.#folder, { recursive: true, force: true });
  }
}
