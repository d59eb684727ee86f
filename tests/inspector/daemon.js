// A real daemon on a store of its own, with a scripted agent and a webhook beside it.

import assert from 'node:assert/strict';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const SHOP = new URL('../../data/shop.jsonl', import.meta.url);
const PATIENCE_MS = 30_000;

/** Waits until `probe` gives something truthy, and returns that. */
export async function until(what, probe) {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${what}`);
}

export class Daemon {
  /** With `rights`, it needs a token, and `token` is one with those rights. With `notify`, it tells the webhook. */
  static async start({ rights, notify } = {}) {
    const daemon = new Daemon();
    await daemon.#launch(rights, notify).catch(async (error) => {
      await daemon.stop();
      throw error;
    });
    return daemon;
  }

  /** What the agent answers about the event with each id. */
  script = new Map();
  webhook = { status: 400, calls: 0, bodies: [] };
  #folder = mkdtempSync(join(tmpdir(), 'deja-inspector-'));
  #peers = createServer((request, response) => this.#answer(request, response));
  #process;
  #adminToken;

  async call(method, path, body) {
    const headers = { 'content-type': 'application/json', ...(this.#adminToken && { authorization: `Bearer ${this.#adminToken}` }) };
    const response = await fetch(this.url + path, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, `${method} ${path}: ${text}`);
    return text && JSON.parse(text);
  }

  get(path) {
    return this.call('GET', path);
  }

  /** Sends an input, and gives the id of its memory. */
  async send(input) {
    return (await this.call('POST', '/v1/events', input)).decisions[0].memory;
  }

  /** Sends an event that the agent is asked about, and that it answers so. */
  provoke(event, answer) {
    this.script.set(event.id, answer);
    return this.send({ ...event, attrs: { ...event.attrs, agent: 'medic' } });
  }

  loadShop() {
    return this.call('POST', '/v1/events', readFileSync(SHOP, 'utf8').trim().split('\n').map((line) => JSON.parse(line)));
  }

  async stop() {
    if (this.#process?.exitCode === null && this.#process.kill()) await once(this.#process, 'exit');
    this.#peers.close();
    this.#peers.closeAllConnections();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  async #launch(rights, notify) {
    const [peers, port] = [await listen(this.#peers), await freePort()];
    const [config, rules, tokens] = ['deja.toml', 'rules.toml', 'tokens.toml'].map((name) => join(this.#folder, name));
    if (rights) [this.token, this.#adminToken] = [makeToken(tokens, 'reader', rights), makeToken(tokens, 'root', 'admin')];
    writeFileSync(rules, '[[rule]]\nname = "medic"\nwhen = \'attrs.agent == "medic"\'\nask = "medic"\n');
    writeFileSync(config, settings({ peers: `http://127.0.0.1:${peers}`, rules, tokens: rights ? tokens : '', notify }));
    this.url = `http://127.0.0.1:${port}`;
    const args = ['run', '--config', config, '--data-dir', join(this.#folder, 'data'), '--listen', `127.0.0.1:${port}`];
    this.#process = spawn(process.env.DEJA, args, { stdio: ['ignore', 'ignore', 'pipe'] });
    let log = '';
    this.#process.stderr.on('data', (text) => (log += text));
    await until('the daemon', () => {
      assert.equal(this.#process.exitCode, null, log);
      return fetch(`${this.url}/readyz`).then((response) => response.ok, () => false);
    });
  }

  async #answer(request, response) {
    const body = await json(request);
    const { input, result, goal } = body;
    if (request.url === '/webhook') {
      this.webhook.calls += 1;
      this.webhook.bodies.push(body);
      response.writeHead(this.webhook.status).end('the channel is archived');
      return;
    }
    // After its first step, a goal stays open by waiting for a timer.
    const answer = result && goal ? { timer: { after: '30m', text: 'Look at it again' } } : this.script.get(input.id);
    response.writeHead(200, { 'content-type': 'application/json' }).end(JSON.stringify(answer ?? {}));
  }
}

function settings({ peers, rules, tokens, notify }) {
  return `
    access.tokens_file = ${JSON.stringify(tokens)}
    act = { rules = ${JSON.stringify(rules)}, warm_up = "0s", notify = "${notify ? 'page' : ''}" }
    embedder.threads = 1
    agents.medic = { url = "${peers}/agent", actions = ["check", "restart", "page", "drain"] }
    actions.check = { command = ["echo", "{{ args.what }}"], arguments = { what = "what to check" } }
    actions.restart = { command = ["echo", "{{ args.unit }}", "{{ input.subject }}"], description = "Restarts a unit", arguments = { unit = "the unit" }, approval = true }
    actions.page = { webhook = "${peers}/webhook", arguments = { team = "whom to page" } }
    actions.drain = { webhook = "${peers}/webhook", arguments = { hosts = "the hosts" }, approval = true }
  `;
}

function makeToken(file, name, rights) {
  const { stdout, stderr } = spawnSync(process.env.DEJA, ['token', name, '--rights', rights], { encoding: 'utf8' });
  appendFileSync(file, stdout);
  return /deja_[\w-]+/.exec(stderr)[0];
}

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}

export async function freePort() {
  const server = createServer();
  const port = await listen(server);
  await once(server.close(), 'close');
  return port;
}
