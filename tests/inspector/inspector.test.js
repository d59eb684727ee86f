// The inspector in Chromium, against a real daemon. Start it with `run`.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { Alertmanager } from './alertmanager.js';
import { launch } from './browser.js';
import { Daemon, until } from './daemon.js';

const MARKUP = '<img src=x onerror=alert(1)><b>"\'&amp;</b>';
const PIXEL_PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const PAGES = ['incidents', 'incidents/incident-4', 'feed', 'search?q=disk+full', 'memory/disk-1', 'mind', 'review', 'lexicon', 'dead-letters', 'health'];

let browser, deja;

before(async () => {
  browser = await launch(process.env.CHROMIUM);
  deja = await Daemon.start();
  await deja.loadShop();
});
after(() => Promise.all([browser?.close(), deja?.stop()]));

/** A test in a new tab. It also fails on a script's error, a breach of the policy, or a request to another host. */
function scenario(name, steps) {
  test(name, async (t) => {
    const context = await browser.newContext({ timezoneId: 'Asia/Tokyo' });
    t.after(() => context.close());
    const [page, faults] = [await context.newPage(), []];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => new URL(request.url()).hostname === '127.0.0.1' || faults.push(request.url()));
    await steps(page, t);
    assert.deepEqual(faults, []);
  });
}

async function visit(page, path, daemon = deja) {
  await page.evaluate(() => document.querySelector('.body')?.remove());
  await page.goto(`${daemon.url}/#/${path}`);
  await page.locator('.body:not([aria-busy])').waitFor();
}

const region = (page, name) => page.getByRole('region', { name, exact: true });
const row = (within, text) => within.locator('.row', { hasText: text }).first();
const press = (within, name) => within.getByRole('button', { name, exact: true }).first().click();
const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
const memoryOf = async (id) => (await deja.get(`/v1/why?${new URLSearchParams({ id })}`)).memory;
const activity = (what, probe) => until(what, async () => probe(await deja.get('/v1/activity')));

const ago = (minutes) => new Date(Date.now() - minutes * 60_000).toISOString();
const incidentsOf = async (scope) => (await deja.get(`/v1/incidents?scope=${scope}`)).incidents;

/** Stops the page from asking for news, as in a tab that was left behind. Before a visit, it leaves no poll in flight. */
async function freeze(page) {
  const hide = () => void Object.defineProperty(document, 'hidden', { value: true });
  await page.addInitScript(hide);
  await page.evaluate(hide);
}

/** Opens an incident that is offered the fix of an earlier one. */
async function recur(scope, text = 'ERROR the boiler has lost its pressure') {
  const event = { scope, source: 'boiler', subject: 'boiler-1', text };
  await deja.send({ ...event, id: `before-${scope}`, time: ago(3000) });
  await deja.call('POST', '/v1/feedback', { about: `before-${scope}`, scope, note: 'Topped it up.', time: ago(2998) });
  await deja.send(event);
  const [incident, earlier] = await incidentsOf(scope);
  assert.equal(incident.fix.text, 'Topped it up.');
  return { event, incident, earlier };
}

async function confirm(page, within, name) {
  await press(within, name);
  await press(page.getByRole('dialog'), name);
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

scenario('the front page tells each outage with its fix, and folds the routine away', async (page) => {
  await visit(page, '');
  assert.match(await page.locator('.row').first().innerText(), /critical[^]*back[^]*connection pool exhausted: 377[^]*Raised pgbouncer's pool/);
  assert.match(await region(page, 'Other warnings and errors').innerText(), /\nslow heartbeat|warning ?slow heartbeat/);
  assert.equal(await page.getByText('cache refreshed').isVisible(), false);
  await page.getByText('Routine, the most frequent first').click();
  assert.match(await row(page, 'cache refreshed').innerText(), /×300/);

  await page.getByRole('link', { name: '377 clients' }).click();
  await sees(region(page, 'Timeline'), 'likeliest cause');
  assert.match(await region(page, 'Timeline').innerText(), /pool exhausted[^]*pgbouncer[^]*order 91230[^]*app[^]*Checkout p99[^]*pager/);
  await sees(region(page, 'Earlier incidents like it'), 'incident-1');
  await press(page, 'Helped');
  await sees(page, 'Fixed by');
  assert.equal((await deja.get('/v1/incidents/4')).ending, 'fixed');
});

scenario('an incident is split, merged and closed, and shows the reading that left its range', async (page) => {
  const scope = 'kiln';
  const reading = (degrees) => ({ scope, subject: 'kiln-1', source: 'sensor', text: `INFO the kiln is at ${degrees} degrees` });
  await deja.call('POST', '/v1/events', [...Array.from({ length: 40 }, (_, at) => reading(80 + (at * 7) % 9)),
    { scope, subject: 'kiln-1', source: 'fan', text: 'ERROR the fan has stalled' }, reading(9000),
    { scope, subject: 'kiln-1', source: 'door', text: 'ERROR the door does not lock' }]);
  await visit(page, `incidents?scope=${scope}`);
  await region(page, 'Open').getByRole('link', { name: 'the fan has stalled' }).click();
  await sees(region(page, 'Out of the ordinary'), 'usually');
  const open = async () => (await deja.get(`/v1/incidents?scope=${scope}&state=open`)).incidents;
  await press(page, 'Split');
  await page.getByLabel('the door does not lock').check();
  await press(page.getByRole('dialog'), 'Split');
  await sees(page, 'They are now incident-');
  assert.equal((await open()).length, 2);
  await press(page, 'Merge');
  await page.getByRole('dialog').getByRole('combobox').selectOption({ index: 1 });
  await press(page.getByRole('dialog'), 'Merge');
  await sees(region(page, 'Timeline'), 'the door does not lock');
  await confirm(page, page, 'Close');
  assert.deepEqual(await open(), []);
});

scenario('an alert from a real Alertmanager stays on the front page until it resolves', async (page, t) => {
  const alertmanager = await Alertmanager.start(deja);
  t.after(() => alertmanager.stop());
  const alert = { labels: { alertname: 'QueueStuck', severity: 'critical', instance: 'mq-1' }, annotations: { summary: 'The queue does not drain' } };
  await visit(page, '');
  await alertmanager.send(alert);
  await sees(row(region(page, 'Open'), /QueueStuck|does not drain/), 'mq-1');
  await alertmanager.send({ ...alert, endsAt: new Date().toISOString() });
  await sees(row(region(page, 'Hand-over'), /QueueStuck|does not drain/), 'resolved');
  assert.equal(await region(page, 'Open').getByText('mq-1').count(), 0);
});

scenario('a verdict is taken back by a second press, and marks are the daemon’s', async (page) => {
  await visit(page, 'feed?source=alerts');
  const disk = row(page, '96% full on web-4');
  // Nothing here is from the last day, though it is the latest that the filter lets through.
  assert.equal(await page.locator('.row .badge', { hasText: /^(new|back)$/ }).count(), 0);
  await press(disk, 'Misled');
  await sees(page, 'Recorded that');
  await visit(page, 'memory/disk-1');
  await press(region(page, 'What helped'), 'Misled');
  await sees(page, 'Took back that');
  assert.equal((await memoryOf('disk-1')).misled, 0);

  await recur('marks');
  await visit(page, 'feed?scope=marks&kind=event');
  await sees(row(page, 'boiler'), /^back$/);
});

scenario('times are typed in the zone that they are shown in, and match when things happened', async (page) => {
  const shown = async (since, until) => {
    await visit(page, `feed?${new URLSearchParams({ source: 'alerts', since, until })}`);
    return page.locator('.row').count();
  };
  assert.equal(await shown('2026-02-09 13:00', '2026-02-09 14:00'), 1);
  assert.equal(await shown('2026-02-09 04:00', '2026-02-09 05:00'), 0);
  assert.equal(await shown('2026-02-15', '2026-02-20'), 0);
});

scenario('a new event appears by itself, and the keyboard alone records its fix', async (page) => {
  await visit(page, 'feed');
  await page.keyboard.press('j');
  const focused = await page.locator('.row:focus .headline').innerText();
  const id = await deja.send({ text: 'The TLS certificate of the gateway has expired' });
  await sees(page, 'TLS certificate');
  assert.equal(await page.locator('.row:focus .headline').innerText(), focused);

  await page.keyboard.press('k');
  await page.keyboard.press('f');
  await page.keyboard.type('Renewed it');
  await page.keyboard.press('Escape');
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await page.keyboard.press('f');
  await page.keyboard.press('End');
  await page.keyboard.type(' with certbot.');
  await page.keyboard.press('Control+Enter');
  await sees(row(page, 'TLS certificate'), 'Renewed it with certbot.');
  assert.equal((await memoryOf(id)).fixes[0].text, 'Renewed it with certbot.');
  await page.keyboard.press('Enter');
  await page.getByRole('heading', { name: 'TLS certificate' }).waitFor();
  await page.keyboard.press('/');
  await page.locator('input[name=q]:focus').waitFor();
});

scenario('a hidden tab asks for nothing', async (page) => {
  await page.clock.install();
  await visit(page, 'feed');
  await page.evaluate(() => {
    Object.defineProperty(document, 'hidden', { value: true, configurable: true });
    const { fetch } = window;
    window.asked = 0;
    window.fetch = (...args) => (window.asked++, fetch(...args));
  });
  await page.clock.runFor(60_000);
  assert.equal(await page.evaluate(() => window.asked), 0);
  await page.evaluate(() => delete document.hidden);
  await page.clock.runFor(10_000);
  assert.ok(await page.evaluate(() => window.asked) > 0);
});

scenario('a search explains its scores, and its link keeps the filters', async (page) => {
  await visit(page, 'search');
  await page.getByRole('searchbox').fill('paying is slow');
  await page.getByText('Filters', { exact: true }).click();
  await page.getByLabel('Attribute').fill('severity=critical');
  await press(page, 'Apply');
  await sees(page, 'How close the two are in meaning');
  await page.reload();
  await sees(page, 'Checkout p99');
  assert.equal(await page.getByLabel('Attribute').inputValue(), 'severity=critical');
  assert.equal(await page.locator('.headline').first().innerText(), 'Checkout p99 above 2 s');

  await visit(page, 'search?q=INC-7');
  assert.match(await page.locator('.row').first().innerText(), /has this id[^]*Checkout p99 above 2 s/);
  await visit(page, 'search?q=stalled+fan');
  await sees(row(page, 'the fan has stalled'), 'in kiln');
  await page.locator('#scopes option[value=kiln]').waitFor({ state: 'attached' });
});

scenario('the feed is filtered, and paged', async (page) => {
  await deja.call('POST', '/v1/events', Array.from({ length: 32 }, (_, at) => ({ source: 'many', scope: `s${at}`, text: 'Ping' })));
  await visit(page, 'feed?source=many&since=1h');
  assert.equal(await region(page, 'Memories').locator('.row').count(), 30);
  await page.getByRole('link', { name: 'Older' }).scrollIntoViewIfNeeded();
  const place = await page.evaluate(() => scrollY);
  await page.getByRole('link', { name: 'Older' }).click();
  await sees(page, 'Back to the newest');
  assert.equal(await region(page, 'Memories').locator('.row').count(), 2);
  await page.goBack();
  await until('the place in the list', async () => place > 0 && await page.evaluate(() => scrollY) === place);

  await visit(page, 'feed?order=severity&severity=warning');
  const severities = await page.locator('.row .badge').filter({ hasText: /^(critical|error|warning)$/ }).allInnerTexts();
  assert.deepEqual([...new Set(severities)], ['critical', 'error', 'warning']);
  assert.equal(severities.length, await page.locator('.row').count());
});

scenario('a memory is split, pinned, muted, edited and forgotten', async (page) => {
  const id = await deja.send({ text: 'The lease on the shard was lost by worker=alice' });
  await deja.send({ id: 'lease-2', text: 'The lease on the shard was lost by worker=bob' });
  await visit(page, 'memory/lease-2');
  await sees(region(page, 'Why it is kept'), /shielded|forgotten before it/);

  await confirm(page, region(page, 'Examples'), 'Split off');
  await sees(region(page, 'History'), 'An example was split off');
  await visit(page, `memory/${id}`);
  await press(page, 'Pin');
  await sees(region(page, 'History'), 'It was pinned');
  assert.ok(await region(page, 'Strength').locator('circle').count() > 1);
  await confirm(page, page, 'Mute');
  await sees(page, 'Its repeats are muted');
  await press(page, 'Edit');
  await page.getByLabel('Title').fill('Lost leases');
  await press(page, 'Save');
  await page.getByRole('heading', { name: 'Lost leases' }).waitFor();
  const { title, pinned, muted_until } = await memoryOf(id);
  assert.deepEqual([title, pinned, muted_until !== null], ['Lost leases', true, true]);

  await confirm(page, page, 'Forget');
  await sees(page, `${id} is forgotten`);
  assert.equal(await memoryOf(id), null);
  await visit(page, 'mind');
  assert.match(await region(page, 'Forgotten lately').innerText(), /event 1 memory from[^]*deleted on request/);
});

scenario('an open memory updates, and a fix is not said to be saved when it was not', async (page) => {
  const id = await deja.send({ text: 'The plotter is out of ink' });
  await visit(page, `memory/${id}`);
  await deja.call('POST', '/v1/feedback', { about: id, note: 'Refilled it.' });
  await sees(region(page, 'What helped'), 'Refilled it.');
  const save = async (before) => {
    await press(page, 'This is what fixed it…');
    await page.getByRole('dialog').getByRole('textbox').fill('Refilled it.');
    await before?.();
    await press(page, 'Save the fix');
  };
  await save();
  await sees(page, 'That fix was already recorded');
  await save(() => deja.call('DELETE', `/v1/memories/${id}`));
  await sees(page.getByRole('dialog'), 'has been forgotten');
});

scenario('a change that is refused says why, in its dialog', async (page) => {
  await visit(page, 'memory/disk-1');
  await sees(region(page, 'Examples'), 'only its values differ');

  const id = await deja.send({ text: 'The badge reader refused the card of user=carol' });
  await deja.send({ text: 'The badge reader refused the card of user=dave' });
  await visit(page, `memory/${id}`);
  await press(region(page, 'Examples'), 'Split off');
  await deja.call('POST', `/v1/memories/${id}/split`, { example: 'The badge reader refused the card of user=dave' });
  await press(page.getByRole('dialog'), 'Split off');
  assert.match(await page.getByRole('dialog').getByRole('alert').innerText(), /no such example/);
});

scenario('the mind shows a goal with its steps, and holds a slot', async (page) => {
  const check = { name: 'check', args: { what: 'prices.json' } };
  await deja.provoke({ id: 'prices', text: 'The shop cannot parse its price list' }, { goal: 'Mend the prices', actions: [check] });
  await activity('a step', ({ goals }) => goals[0]?.steps.length);
  await visit(page, 'mind');
  assert.match(await region(page, 'Open goals').innerText(), /Mend the prices[^]*check[^]*ok[^]*prices\.json/);
  assert.match(await page.locator('.figures').innerText(), /of 1,000,000[^]*of 2 GiB/);
  await press(row(region(page, 'Working memory'), 'TLS certificate'), 'Hold');
  await sees(row(region(page, 'Working memory'), 'TLS certificate'), 'held');
});

scenario('drafts and proposals are decided on', async (page) => {
  const remember = ['The primary database is db-9.', 'Cats run the warehouse.', 'Invoices go out on Fridays.'];
  await deja.provoke({ id: 'failover', text: 'A failover has finished' }, { remember });
  const drafts = await until('the drafts', async () => {
    const { memories } = await deja.get('/v1/memories?review=true');
    return memories.length === remember.length && remember.map((text) => memories.find((draft) => draft.text === text).id);
  });
  const [kept, dropped] = [await deja.send({ text: 'The lobby printer is jammed' }), await deja.send({ text: 'Lunch has arrived' })];
  for (const id of [kept, dropped]) await deja.call('POST', `/v1/memories/${id}/proposal`, { reason: 'It is noise.' });

  await visit(page, 'review');
  await sees(page.getByRole('link', { name: 'Review' }), '5');
  for (const [text, button] of [['db-9', 'Approve'], ['Invoices', 'Archive'], ['printer', 'Keep']]) {
    await press(row(page, text), button);
    await row(page, text).waitFor({ state: 'detached' });
  }
  await confirm(page, row(page, 'Cats'), 'Reject');
  await confirm(page, row(page, 'Lunch'), 'Forget');
  await sees(page, 'Nothing to review');
  const standings = await Promise.all([...drafts, kept, dropped].map(async (id) => (await memoryOf(id))?.standing));
  assert.deepEqual(standings, ['approved', undefined, 'archived', 'recorded', undefined]);
});

scenario('an approval shows what it would do, and a double click or a stale tab decides nothing more', async (page) => {
  for (const subject of ['web-1', 'db-prod', 'web-2']) {
    await deja.provoke({ id: `logs-${subject}`, scope: subject, subject, text: 'The log volume is full' }, { actions: [{ name: 'restart', args: { unit: 'log shipper' } }] });
    await activity('the approval', ({ approvals }) => approvals.some((it) => it.subject === subject));
  }
  await visit(page, 'review');
  assert.match(await row(page, 'db-prod').innerText(), /expires in[^]*echo "log shipper" db-prod[^]*Restarts a unit[^]*the agent medic[^]*log volume is full[^]*Approve/);
  const approve = row(page, 'web-1').getByRole('button', { name: 'Approve' });
  await approve.click({ trial: true });
  const { x, y } = await approve.boundingBox();
  await page.mouse.click(x + 5, y + 5);
  await region(page, 'Decided lately').waitFor();
  await page.mouse.click(x + 5, y + 5, { clickCount: 2 });
  await sees(row(region(page, 'Decided lately'), 'web-1'), 'succeeded');
  assert.equal(await page.locator('.row:focus').count() + await page.locator('button:focus').count(), 1);
  const { approvals } = await deja.get('/v1/activity');
  assert.deepEqual(approvals.map(({ subject }) => subject), ['db-prod', 'web-2']);

  await assert.rejects(deja.call('POST', `/v1/approvals/${approvals[0].id}`, { approve: true, revision: 'other' }), /has changed/);
  await press(row(page, 'db-prod'), 'Reject');
  await sees(row(region(page, 'Decided lately'), 'db-prod'), 'rejected');
  await freeze(page);
  await deja.call('POST', `/v1/approvals/${approvals[1].id}`, { approve: false });
  await press(row(page, 'web-2'), 'Approve');
  await sees(page.getByRole('status'), 'no longer waits for approval: a person rejected it');
});

scenario('a ruling on a draft that was edited meanwhile is refused', async (page) => {
  await deja.provoke({ id: 'keys', text: 'A locksmith has been here' }, { remember: ['The spare key is at the front desk.'] });
  const { id } = await until('the draft', async () => (await deja.get('/v1/memories?review=true')).memories[0]);
  await freeze(page);
  await visit(page, 'review');
  await deja.call('PUT', `/v1/memories/${id}`, { title: '', text: 'The spare key is under the mat.' });
  await press(row(page, 'front desk'), 'Approve');
  await sees(page.getByRole('status'), 'has changed since it was shown');
  await row(page, 'front desk').waitFor({ state: 'detached' });
  await deja.call('DELETE', `/v1/memories/${id}`);
  await visit(page, `review?after=0_${id}`);
  await sees(page, 'Nothing is left on this page');
});

scenario('the edit of a draft says that it approves it', async (page) => {
  await deja.provoke({ id: 'roof', text: 'A roofer has left a ladder' }, { remember: ['The gutters are cleaned in May.'] });
  const { id } = await until('the draft', async () => (await deja.get('/v1/memories?review=true')).memories[0]);
  await visit(page, `memory/${id}`);
  await press(page, 'Edit');
  await page.getByLabel('Title').fill('Gutters');
  await press(page, 'Save and approve');
  await sees(page, 'is saved and approved');
  assert.equal((await memoryOf(id)).standing, 'approved');
});

scenario('what awaits approval is shown to its end, with its invisible characters', async (page) => {
  const hosts = `${'web '.repeat(400)}and the database\u202e`;
  await deja.provoke({ id: 'long', scope: 'long', subject: 'fleet', text: 'The fleet is slow' }, { actions: [{ name: 'drain', args: { hosts } }] });
  const { id } = await activity('the approval', ({ approvals }) => approvals.find(({ subject }) => subject === 'fleet'));
  await page.setViewportSize({ width: 360, height: 740 });
  await visit(page, 'review');
  assert.equal(await page.locator('pre', { hasText: 'and the database\\u{202e}' }).evaluate((it) => it.scrollHeight - it.clientHeight), 0);
  await deja.call('POST', `/v1/approvals/${id}`, { approve: false });
});

scenario('a stale page neither overwrites a colleague’s fix nor vouches for one that failed', async (page) => {
  const { incident } = await recur('stale');
  await freeze(page);
  await visit(page, `incidents/${incident.id}`);
  await deja.call('POST', `/v1/incidents/${incident.id}/feedback`, { note: 'Replaced the valve.' });
  await press(page, 'This is what fixed it…');
  await page.getByRole('textbox').fill('Kicked it.');
  await press(page, 'Save the fix');
  await sees(page.getByRole('dialog'), /Nothing was recorded.*Replaced the valve/);
  await press(page, 'Cancel');
  await press(page, 'Helped');
  await sees(page.getByRole('main'), /^Replaced the valve.$/);
  assert.equal((await incidentsOf('stale'))[0].note, 'Replaced the valve.');
  await press(page, 'This is what fixed it…');
  await sees(page.getByRole('dialog'), 'It takes the place of');

  const { incident: other } = await recur('failed');
  await visit(page, `incidents/${other.id}`);
  await deja.call('POST', `/v1/incidents/${other.id}/feedback`, { misled: other.fix.memory });
  await press(page, 'Helped');
  await sees(page.getByRole('status'), 'no longer offered');
  assert.equal((await incidentsOf('failed'))[0].state, 'open');
  await press(page, 'Undo');
  await sees(page.getByRole('status'), 'taken back');
  assert.equal((await incidentsOf('failed'))[0].fix.text, other.fix.text);
});

scenario('a ruling waits after it has moved, and not each time that its incident counts an event', async (page) => {
  const { event } = await recur('busy');
  await deja.send(event);
  await page.clock.install();
  await visit(page, 'incidents?scope=busy');
  await page.clock.pauseAt(Date.now() + 60_000);
  const helped = region(page, 'Open').getByRole('button', { name: 'Helped' });
  const redraw = async (text) => {
    await page.evaluate(async () => (await import(new URL('view.js', document.querySelector('script').src))).refresh());
    await sees(region(page, 'Open'), text);
  };
  await redraw('×2');
  await page.clock.runFor(1000);
  await deja.send(event);
  await redraw('×3');
  assert.equal(await helped.getAttribute('aria-disabled'), null);

  await deja.send({ scope: 'busy', source: 'gate', subject: 'gate-1', text: 'CRITICAL the gate is jammed' });
  await redraw('the gate is jammed');
  assert.equal(await helped.getAttribute('aria-disabled'), 'true');
});

scenario('a key that is held down rules on one incident only', async (page) => {
  await recur('held-1');
  await recur('held-2');
  await freeze(page);
  await visit(page, '');
  const first = row(region(page, 'Open'), 'in held-2');
  await first.getByRole('button', { name: 'Helped' }).click({ trial: true });
  await first.focus();
  await page.keyboard.down('h');
  await first.waitFor({ state: 'detached' });
  const next = row(region(page, 'Open'), 'in held-1');
  await next.getByRole('button', { name: 'Helped' }).click({ trial: true });
  await next.focus();
  await page.evaluate(() => addEventListener('click', () => (window.wasPressed = true), true));
  await page.keyboard.down('h');
  assert.equal(await page.evaluate(() => window.wasPressed), undefined);
});

scenario('an open incident is not said to be fixed by what it took over in a merge', async (page) => {
  const { incident, earlier } = await recur('merged');
  await deja.call('POST', `/v1/incidents/${incident.id}/merge`, { with: earlier.id });
  await visit(page, 'incidents?scope=merged');
  assert.match(await region(page, 'Open').innerText(), /Recorded earlier, but it is still open\s+Topped it up/);
});

scenario('the front page names its scope, and reads its period in the browser’s zone', async (page) => {
  await visit(page, 'incidents?scope=kiln');
  await sees(page, 'No incident is open in kiln.');
  await page.getByRole('link', { name: 'Show all scopes' }).click();
  await region(page, 'Open').waitFor();
  const asked = page.waitForRequest(/v1\/brief\?since=2026/);
  await visit(page, 'incidents?since=2026-02-09 13:00');
  assert.equal(new URL((await asked).url()).searchParams.get('since'), '2026-02-09T04:00:00.000Z');
  await sees(region(page, 'Hand-over'), 'Since 2026-02-09 13:00');
});

scenario('an outage stays on the front page however many incidents came after it', async (page, t) => {
  const busy = await Daemon.start();
  t.after(() => busy.stop());
  await busy.send({ text: 'CRITICAL the dam is leaking' });
  await busy.call('POST', '/v1/events', Array.from({ length: 201 }, (_, at) => ({ scope: `s${at}`, text: 'ERROR a tap drips' })));
  await visit(page, '', busy);
  assert.match(await page.locator('.row').first().innerText(), /the dam is leaking/);
  await sees(page.getByRole('link', { name: 'Incidents' }), '202');
});

scenario('a search finds an incident by its id, and no id outside its scope', async (page) => {
  await visit(page, 'search?q=incident-4');
  assert.match(await page.locator('.row').first().innerText(), /377 clients[^]*incident-4/);
  await visit(page, 'search?q=INC-7&scope=kiln');
  assert.equal(await page.getByText('has this id').count(), 0);
});

scenario('a typed note outlasts Back, and a refusal is told after its dialog has closed', async (page) => {
  const id = await deja.send({ scope: 'lift', text: 'The lift is stuck between floors' });
  await visit(page, 'health');
  await visit(page, `memory/${id}`);
  await press(page, 'This is what fixed it…');
  await page.getByRole('textbox').fill('Reset the brake.');
  await page.goBack();
  await page.getByRole('dialog').waitFor({ state: 'detached' });
  await page.goForward();
  await press(page, 'This is what fixed it…');
  assert.equal(await page.getByRole('textbox').inputValue(), 'Reset the brake.');

  await page.route('**/v1/feedback', async (route) => {
    await page.keyboard.press('Escape');
    await page.getByRole('dialog').waitFor({ state: 'detached' });
    await route.abort();
  });
  await press(page, 'Save the fix');
  await sees(page.getByRole('status'), 'does not answer');
});

scenario('a failing webhook is seen at once, and a dead letter is tried again', async (page) => {
  deja.webhook.status = 503;
  await deja.provoke({ id: 'mail', text: 'The mail queue is stuck' }, { actions: [{ name: 'page', args: { team: 'mail' } }] });
  await activity('the failure', ({ failing }) => failing.length);
  await visit(page, 'health');
  await sees(page, 'not got through');
  assert.equal(await page.getByText('All is well').count(), 0);
  await visit(page, 'dead-letters');
  await sees(region(page, 'Failing'), /127\.0\.0\.1:\d+ answered 503/);
  deja.webhook.status = 400;
  await activity('the dead letter', ({ dead_letters }) => dead_letters.length);
  const calls = deja.webhook.calls;
  await sees(region(page, 'Given up on'), 'answered 400');
  deja.webhook.status = 200;
  await press(row(region(page, 'Given up on'), 'the channel is archived'), 'Try again');
  await sees(page, 'No dead letters');
  await until('the next call', () => deja.webhook.calls === calls + 1);
});

scenario('a pair of words is added, barred and removed', async (page) => {
  await visit(page, 'lexicon');
  await page.getByLabel('Word', { exact: true }).fill('pg');
  await page.getByLabel('Means the same as').fill('postgres');
  await press(page, 'Add the pair');
  await press(row(page, 'postgres'), 'Bar');
  await sees(row(page, 'postgres'), 'barred');
  assert.equal((await deja.get('/v1/lexicon')).find(({ words }) => words.includes('pg')).weight, 0);
  await press(row(page, 'postgres'), 'Remove');
  await row(page, 'postgres').waitFor({ state: 'detached' });
});

scenario('markup in any field stays text', async (page) => {
  const marked = (...names) => Object.fromEntries(names.map((name) => [name, `${name}${MARKUP}`]));
  const { id, scope, source, note, reason, goal, what, unit, team, draft, key, value, name, caption } = marked(
    'id', 'scope', 'source', 'note', 'reason', 'goal', 'what', 'unit', 'team', 'draft', 'key', 'value', 'name', 'caption');
  const event = { ...marked('id', 'scope', 'source', 'subject', 'title', 'text'), attrs: { [key]: value, severity: 'critical' }, media: [{ name, caption, data: PIXEL_PNG }] };
  const actions = [{ name: 'check', args: { what } }, { name: 'restart', args: { unit } }, { name: 'page', args: { team } }];
  deja.webhook.status = 400;
  const memory = await deja.provoke(event, { goal, actions, remember: [draft] });
  await deja.call('POST', '/v1/feedback', { about: id, note });
  await deja.call('POST', `/v1/memories/${memory}/proposal`, { reason });
  await deja.call('PUT', '/v1/lexicon', { words: ['left', 'right'], scope });
  await activity('the effects', ({ goals, approvals, dead_letters }) => goals.at(-1).steps.length > 1 && approvals.length && dead_letters.length);

  const query = (params) => new URLSearchParams(params);
  for (const [path, fields] of [
    [`incidents?${query({ scope })}`, 'title source subject scope note'],
    [`incidents/${(await deja.get(`/v1/incidents?${query({ scope })}`)).incidents[0].id}`, 'title source subject scope note'],
    [`feed?${query({ source })}`, 'title source subject scope note'],
    [`search?${query({ q: event.title, scope })}`, 'title source note'],
    [`memory/${encodeURIComponent(id)}`, 'id title text source subject scope key value note reason name caption'],
    [`mind?${query({ scope })}`, 'title goal what scope'],
    ['review', 'title unit draft reason scope'],
    ['dead-letters', 'title team scope'],
    ['lexicon', 'scope'],
    [`memory/${encodeURIComponent(`lost${MARKUP}`)}`, 'lost'],
    [`feed?${query(marked('since'))}`, 'since'],
  ]) {
    await visit(page, path);
    const shown = await page.locator('main').textContent();
    // In a command or a request, quotes are escaped.
    for (const field of fields.split(' ')) assert.ok(shown.includes(field + MARKUP.split('"')[0]), `${field} on ${path}`);
    assert.equal(await page.locator('b, [onerror], img[src=x]').count(), 0, path);
  }
  await visit(page, `memory/${memory}`);
  await region(page, 'Media').scrollIntoViewIfNeeded();
  await until('the image', () => page.getByAltText(caption).evaluate((image) => image.naturalWidth === 1));
});

test('the policy refuses markup from a string', async () => {
  const page = await browser.newPage();
  await visit(page, 'health');
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = '<b>')), /TrustedHTML/);
  await page.close();
});

scenario('a wrong id, filter or address says what to do', async (page) => {
  for (const [path, advice] of [
    ['memory/m999999', /No memory or event has the id "m999999"[^]*search for what it said/],
    ['memory/%E0%A4', /No memory or event has the id/],
    ['memory', /names no memory/],
    ['incidents/incident-999', /There is no incident-999/],
    ['nowhere', /There is no page "nowhere"[^]*Go to the incidents/],
    ['feed?since=yesterday', /write how long ago[^]*Clear the filters/],
    ['feed?since=2026-13-45', /2026-13-45[^]*Clear the filters/],
    ['feed?since=2026-02-31', /cannot be "2026-02-31"/],
    ['feed?since=1h&until=2h', /Since is later than Until/],
    ['incidents?scope=nobody', /The scope nobody has no events/],
    ['feed?sorce=app', /no filter "sorce"; use source/],
    ['feed?kind=alert', /choose event, fact/],
    ['feed?after=x', /Clear the filters/],
    ['feed?source=nobody', /Nothing matches these filters/],
    ['search?q=disk&attr=team', /write key=value/],
    ['search?q=disk&scope=nobody', /the scope nobody[^]*Nothing like that/],
  ]) {
    await visit(page, path);
    assert.match(await page.locator('.body').innerText(), advice);
  }
});

scenario('every page fits a phone, and the theme is kept', async (page) => {
  await deja.send({ source: 'x'.repeat(300), text: 'y'.repeat(2000) });
  await page.setViewportSize({ width: 360, height: 740 });
  for (const path of PAGES) {
    await visit(page, path);
    assert.equal(await page.getByText('This cannot be shown').count(), 0, path);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
    const heights = await page.locator('button, .button, nav a').filter({ visible: true }).evaluateAll((all) => all.map((it) => it.offsetHeight));
    assert.ok(Math.min(...heights) >= 44, path);
  }
  const menu = await page.locator('nav a').evaluateAll((all) => all.map((it) => it.getBoundingClientRect().right));
  assert.ok(Math.max(...menu) <= 360, 'the counts in the menu are in sight');
  await visit(page, 'incidents?scope=kiln');
  const block = row(page, 'the fan has stalled').locator('.grow').first();
  await block.click({ position: { x: 2, y: 43 } });
  await region(page, 'Timeline').waitFor();

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: 'dark' });
  assert.notEqual(await background(), light);
  await press(page, 'Theme');
  await page.reload();
  assert.equal(await background(), light);
});

test('with a token that may only read, an empty daemon says how to begin, what is refused, and when it is gone', async (t) => {
  const guarded = await Daemon.start({ rights: 'read' });
  t.after(() => guarded.stop());
  const page = await browser.newPage({ httpCredentials: { username: 'any', password: guarded.token } });
  await visit(page, '', guarded);
  assert.match(await page.locator('.body').innerText(), /No events yet[^]*curl /);
  await visit(page, `memory/${await guarded.send({ text: 'The fan has stopped' })}`, guarded);
  const pin = page.getByRole('button', { name: 'Pin', disabled: true });
  assert.equal(await pin.getAttribute('title'), 'This needs a token with the right review');

  await visit(page, 'health', guarded);
  await sees(page, 'All is well');
  await visit(page, 'feed', guarded);
  await sees(page, 'Live');
  await page.evaluate(() => getSelection().selectAllChildren(document.querySelector('.row')));
  await sees(page, 'Held while you read');
  await page.evaluate(() => getSelection().removeAllRanges());
  await guarded.stop();
  await sees(page.getByRole('alert'), 'deja does not answer');
  await sees(page, 'No answer');
  await page.getByRole('link', { name: 'Lexicon' }).click();
  await page.getByRole('alert').waitFor();
});

test('with tokens on, a notification’s link shows its own event and takes a fix, and errors are pages', async (t) => {
  const guarded = await Daemon.start({ rights: 'read,ingest', notify: true });
  t.after(() => guarded.stop());
  guarded.webhook.status = 200;
  const disk = (host) => ({ id: 'disk', subject: host, text: `The disk of ${host} is full` });
  await guarded.send(disk('web-1'));
  const memory = await guarded.send(disk('web-2'));
  await guarded.send({ id: 'disk', scope: 'other', text: 'Another team’s secret' });
  const link = (await until('the link', () => guarded.webhook.bodies.find(({ subject }) => subject === 'web-2'))).feedback_url;

  const page = await browser.newPage({ httpCredentials: { username: 'any', password: guarded.token } });
  await page.goto(link);
  assert.match(await page.locator('blockquote').first().innerText(), /The disk of web-2 is full/);
  await page.getByRole('textbox').fill('Rotated the logs.');
  await press(page, 'Send');
  await sees(page, 'Thank you');
  assert.equal((await guarded.get(`/v1/memories/${memory}`)).fixes[0].text, 'Rotated the logs.');
  await page.goto(`${guarded.url}/feedback?about=nothing`);
  await sees(page.getByRole('alert'), 'has been forgotten, or the link is broken');
});
