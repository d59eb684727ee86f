// The inspector in Chromium, against a real daemon. Start it with `run`.

import assert from 'node:assert/strict';
import { after, before, test } from 'node:test';

import { launch } from './browser.js';
import { Daemon, until } from './daemon.js';

const MARKUP = '<img src=x onerror=alert(1)><b>"\'&amp;</b>';
const PIXEL_PNG = 'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==';
const PAGES = ['feed', 'search?q=disk+full', 'memory/disk-1', 'mind', 'review', 'lexicon', 'dead-letters', 'health'];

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
    const context = await browser.newContext();
    t.after(() => context.close());
    const [page, faults] = [await context.newPage(), []];
    page.on('pageerror', (error) => faults.push(error.message));
    page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on('request', (request) => new URL(request.url()).hostname === '127.0.0.1' || faults.push(request.url()));
    await steps(page);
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

async function confirm(page, within, name) {
  await press(within, name);
  await press(page.getByRole('dialog'), name);
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

scenario('the feed shows what helped before, and folds repeats', async (page) => {
  await visit(page, '');
  const incident = await row(region(page, 'Newest'), 'Paying at checkout hangs').innerText();
  assert.match(incident, /critical[^]*Raised pgbouncer's pool[^]*Checkout p99 above 2 s/);
  assert.match(await region(page, 'Seen again').locator('.row').first().innerText(), /is back[^]*Disk \/var[^]*×2[^]*Ran logrotate/);
  const noise = row(region(page, 'Seen again'), 'cache refreshed');
  assert.match(await noise.innerText(), /×300/);
  assert.ok(await noise.locator('.sparkline rect').count() > 10);
});

scenario('one click says that a precedent helped or misled', async (page) => {
  await visit(page, 'feed');
  await press(row(page, 'Paying at checkout hangs'), 'Helped');
  await row(page, 'Paying at checkout hangs').getByRole('button', { name: 'Helped', pressed: true }).waitFor();
  const earlier = await memoryOf('INC-7');
  assert.equal(earlier.helped, 1);
  assert.ok((await memoryOf('INC-9')).links.some(({ kind, memory }) => kind === 'helped' && memory === earlier.id));

  await press(row(page, 'Backup of volume 9 failed'), 'Misled');
  await row(page, 'Backup of volume 9 failed').locator('.help').waitFor({ state: 'detached' });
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
  await page.keyboard.type('Renewed it with certbot.');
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
  await page.getByRole('searchbox').fill('out of database connections');
  await page.getByText('Filters', { exact: true }).click();
  await page.getByLabel('Attribute').fill('severity=critical');
  await press(page, 'Apply');
  await sees(page, 'How close the two are in meaning');
  await page.reload();
  await sees(page, 'Raised pgbouncer');
  assert.deepEqual((await page.locator('.headline').allInnerTexts()).sort(), ['Checkout p99 above 2 s', 'Paying at checkout hangs']);

  await visit(page, 'search?q=INC-7');
  await sees(page, 'That is the id of Checkout p99 above 2 s');
});

scenario('the feed is filtered, and paged', async (page) => {
  await deja.call('POST', '/v1/events', Array.from({ length: 32 }, (_, at) => ({ source: 'many', scope: `s${at}`, text: 'Ping' })));
  await visit(page, 'feed?source=many&since=1h');
  assert.equal(await region(page, 'Newest').locator('.row').count(), 30);
  await page.getByRole('link', { name: 'Older' }).click();
  await sees(page, 'Back to the newest');
  assert.equal(await region(page, 'Newest').locator('.row').count(), 2);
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
  await sees(row(region(page, 'Forgotten lately'), id), 'deleted on request');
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
  await sees(row(page, 'db-9'), 'The primary database is db-7.');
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

scenario('an action is approved, and a dead letter is tried again', async (page) => {
  const actions = [{ name: 'restart', args: { unit: 'postfix' } }, { name: 'page', args: { team: 'mail' } }];
  await deja.provoke({ id: 'mail', text: 'The mail queue is stuck' }, { actions });
  await activity('both effects', ({ approvals, dead_letters }) => approvals.length && dead_letters.length);
  await visit(page, 'review');
  await press(row(page, 'postfix'), 'Approve');
  await sees(page, 'No action is waiting');
  await visit(page, 'feed');
  await sees(page, 'restart succeeded');

  await visit(page, 'dead-letters');
  deja.webhook.status = 200;
  await press(row(page, 'the channel is archived'), 'Try again');
  await sees(page, 'No dead letters');
  await until('the second call', () => deja.webhook.calls === 2);
});

scenario('a pair of words is added and barred', async (page) => {
  await visit(page, 'lexicon');
  await page.getByLabel('Word', { exact: true }).fill('pg');
  await page.getByLabel('Means the same as').fill('postgres');
  await press(page, 'Add the pair');
  await press(row(page, 'postgres'), 'Bar');
  await sees(row(page, 'postgres'), 'barred');
  assert.equal((await deja.get('/v1/lexicon')).find(({ words }) => words.includes('pg')).weight, 0);
});

scenario('markup in any field stays text', async (page) => {
  const marked = (...names) => Object.fromEntries(names.map((name) => [name, `${name}${MARKUP}`]));
  const { id, scope, source, note, reason, goal, what, unit, team, draft, key, value, name, caption } = marked(
    'id', 'scope', 'source', 'note', 'reason', 'goal', 'what', 'unit', 'team', 'draft', 'key', 'value', 'name', 'caption');
  const event = { ...marked('id', 'scope', 'source', 'subject', 'title', 'text'), attrs: { [key]: value }, media: [{ name, caption, data: PIXEL_PNG }] };
  const actions = [{ name: 'check', args: { what } }, { name: 'restart', args: { unit } }, { name: 'page', args: { team } }];
  deja.webhook.status = 400;
  const memory = await deja.provoke(event, { goal, actions, remember: [draft] });
  await deja.call('POST', '/v1/feedback', { about: id, note });
  await deja.call('POST', `/v1/memories/${memory}/proposal`, { reason });
  await deja.call('PUT', '/v1/lexicon', { words: ['left', 'right'], scope });
  await activity('the effects', ({ goals, approvals, dead_letters }) => goals.at(-1).steps.length > 1 && approvals.length && dead_letters.length);

  const query = (params) => new URLSearchParams(params);
  for (const [path, fields] of [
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
    for (const field of fields.split(' ')) assert.ok(shown.includes(field + MARKUP), `${field} on ${path}`);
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
    ['nowhere', /There is no page "nowhere"[^]*Go to the feed/],
    ['feed?since=yesterday', /write how long ago[^]*Clear the filters/],
    ['feed?since=2026-13-45', /2026-13-45[^]*Clear the filters/],
    ['feed?sorce=app', /no filter "sorce"; use source/],
    ['feed?kind=alert', /choose event, fact/],
    ['feed?after=x', /Clear the filters/],
    ['feed?source=nobody', /Nothing matches these filters/],
    ['search?q=disk&attr=team', /write key=value/],
    ['search?q=disk&scope=nobody', /name the scope/],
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
    assert.equal(await page.locator('main [role=alert]').count(), 0, path);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
  }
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
  await visit(page, 'feed', guarded);
  assert.match(await page.locator('.body').innerText(), /No events yet[^]*curl /);
  await visit(page, `memory/${await guarded.send({ text: 'The fan has stopped' })}`, guarded);
  await press(page, 'Pin');
  await sees(page.getByRole('status'), 'This needs a token with the right review');

  await visit(page, 'health', guarded);
  await sees(page, 'All is well');
  await guarded.stop();
  await sees(page.getByRole('alert'), 'deja does not answer');
});
