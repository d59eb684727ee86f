// The JSON that the inspector reads, as /openapi.json describes it, and the shape of a page.

export type Child = Node | string | number | false | null | undefined | Child[];
export type Attrs = Record<string, unknown>;
export type Standing = 'recorded' | 'draft' | 'approved' | 'archived';
export type Change = string | Record<string, string>;

export interface Route { name: string; id: string; params: URLSearchParams }

/** `head` is drawn once, so that its forms keep what is typed. `render` is drawn after each `load`. */
export interface Page<Data> {
  title: string;
  params?: string[];
  pollMs?: number;
  head?(route: Route): Child;
  load(route: Route): Promise<Data>;
  render(data: Data, route: Route): Child;
}

export interface Sparkline { start: string; seconds: number; counts: number[] }
export interface ScorePart { signal: string; value: number; weight: number }
export interface Trace { time: string; change: Change; strength: number }
export interface Media { sha256: string; name: string; caption: string; bytes: number; is_image: boolean }
export interface Link { kind: string; memory: string; weight: number }
export interface Excerpt { memory: string; text: string }
export interface Precedent {
  memory: string; text: string; time: string; fix: string | null; standing: Standing; helped: boolean;
  is_known_fix: boolean;
}
export interface Fix { id: string; text: string; time: string; recorded_on: string; helped: number; failed: number }
export interface SeenOn { source: string; subject: string; count: number; last: string; text: string; resolved: boolean }

export interface Held {
  id: string; kind: string; text: string; source: string; subject: string; scope: string;
  severity: string; count: number; first: string; last: string; sparkline: Sparkline;
  precedent: Precedent | null; standing: Standing; author: string | null;
  proposal: { by: string; reason: string } | null;
  pinned: boolean; pin_name: string | null; superseded_by: string | null; outdated_by: string | null;
  replaced: Excerpt[]; outdates: Excerpt[]; key: string | null; always: boolean; resolved: boolean;
  muted_until: string | null; revision: string;
}
export interface Card extends Held {
  message: string; event: string | null; fix: string | null; places: number; subjects: string[];
  reason: string | null; reason_time: string | null;
}
export interface Listing { memories: Card[]; next: string | null }
export interface Memory extends Held {
  title: string; attrs: Attrs; events: string[]; examples: string[]; splittable: string[];
  fixes: Fix[]; seen_on: SeenOn[]; media: Media[]; links: Link[];
  strength: number; evaluation: string; helped: number; misled: number; gist: boolean;
  concerns: string | null;
}
export interface Retention { protection: string | null; rank: number; parts: ScorePart[] }
export interface Why { id: string; memory: Memory | null; retention: Retention | null; history: Trace[] }

export interface Recalled {
  memory: string; score: number; text: string; fixes: string[]; kind: string; standing: Standing;
  source: string; time: string; explain?: ScorePart[];
  scope?: string; latest?: string; outdated_by?: string; proposal?: { by: string; reason: string };
}
export interface Decision { id: string; recalled: Recalled[]; fix?: { text: string; memory: string } | null }
export interface Receipt { credited: number; withdrawn: number; forgotten: number; unknown: string[]; note: string | null }

export interface Status {
  version: string; items: number; max_items: number; kinds: Record<string, number>;
  disk_bytes: number; max_bytes: number; inputs: number; forgotten: number;
  pending_evaluations: number; to_review: number; embedding_backlog: number; scopes: number;
  policy: string; embedder: string; clock: string | null; working_memory: number;
  phase: string; problems: string[];
}
export interface Learned {
  uses: number; regrets: number; calibration: number; sources: { source: string; worth: number }[];
}
export interface Alias { scope: string; words: [string, string]; weight: number; manual: boolean }
export interface Slot { memory: string; text: string; count: number; salience: number; pinned: boolean }
export interface Gone { memory: string; kind: string | null; source: string | null; time: string; why: string }

export interface Step { action: string; args: Attrs; ok: boolean; declined?: boolean; output: string }
export interface Goal {
  id: number; title: string; agent: string; scope: string; prompt: string; steps: Step[];
  steps_left: number; tokens_left: number; deadline: string;
}
export interface Waiting {
  id: number; target: string; args: Attrs; about: string; scope: string; time: string;
  attempts: number; problem: string; call: string; description: string; subject: string; asked_by: string;
  goal: string | null; expires: string | null; revision: string; can_retry: boolean; needs_approval: boolean;
  state: string | null;
}
export interface Activity {
  goals: Goal[]; approvals: Waiting[]; decided: Waiting[]; failing: Waiting[]; dead_letters: Waiting[];
  timers: [string, string][]; outbox: number;
}

export interface TimelineEntry {
  time: string; memory: string; source: string; subject: string; text: string; severity: string; count: number;
  evidence: string | null;
}
export interface Candidate {
  incident: string; title: string; opened: string; fix: string; score: number; only_then: string[]; only_now: string[];
}
export interface Incident {
  id: string; title: string; state: string; scope: string; sources: string[]; subjects: string[]; severity: string;
  opened: string; last: string; closed: string | null; ending: string | null; count: number; sparkline: Sparkline;
  muted_until: string | null; relapses: number; is_recurrence: boolean; is_silence: boolean; runbook: string | null;
  timeline: TimelineEntry[]; candidates: Candidate[]; note: string | null;
  fix: { text: string; memory: string; recorded_on: string; incident?: string } | null;
  failed_fix: { text: string; memory: string } | null;
}
export interface Brief {
  since: string; open: Incident[]; silent: Incident[]; new: Incident[]; back: Incident[]; without_fix: string[];
}
