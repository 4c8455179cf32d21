// The parts of the API's replies that the page reads; /openapi.json has them whole. Nothing loads this file.

/**
 * @typedef {{error: string, message: string, hint?: string}} Failure
 * @typedef {{done: number, total?: number, message?: string}} Progress
 * @typedef {{owner: string, admin?: boolean, open?: boolean, view_only?: boolean, quotas?: {max_ttl_s?: number},
 *   grants: {emulation: boolean, cdp: boolean}}} Caller
 * @typedef {{download_bytes_per_s: number, upload_bytes_per_s: number, latency_ms: number}} Speed
 * @typedef {{networks: {name: string, cdp?: Speed, link: Speed}[], devices: {name: string, width: number, height: number}[],
 *   cpu_tiers: {name: string}[], max_cpu_rate: number, max_ttl_s: number}} Presets
 * @typedef {{cpu: {rate: number, tier?: string, engine: string},
 *   network: {profile: string, download_kbps: number, upload_kbps: number, latency_ms: number, engine: string},
 *   device?: string, viewport?: {width: number, height: number, mobile?: boolean, touch?: boolean},
 *   locale?: string, timezone?: string, color_scheme?: string, warning?: string}} Emulation
 * @typedef {{id: string, state: string, end_reason?: string, failure?: Failure, queue_position?: number, waiting_for?: string,
 *   created_at: string, ready_at?: string, expires_at?: string, ended_at?: string, cdp_url?: string, live_url?: string, view_url?: string,
 *   owner?: string, emulation: Emulation, labels?: Record<string, string>, browser?: string, worker?: string, warning?: string, video?: boolean}} Session
 * @typedef {{id: string, driver: string, host: string, slots: number, leased: number, warm: number, browser: string, sandbox: boolean,
 *   draining?: boolean, problem?: string}} Worker
 * @typedef {{name: string, cores: number, charged_cores: number, reserved_cores: number}} Host
 * @typedef {{status: string, version: string, workers: Worker[], hosts: Host[], queue: {queued: number, running: number, limit: number}}} Health
 * @typedef {{tab_id: number, url: string, title: string, current?: boolean}} Tab
 * @typedef {{type: string, message: string, default?: string}} Dialog
 * @typedef {{tab_id: number, tabs: Tab[], loading: boolean, crashed?: boolean, failed?: boolean, dialog?: Dialog, emulation: Emulation, viewers: number}} LiveState
 * @typedef {{url: string, steps: Record<string, any>[], warnings?: string[]}} LiveJourney
 * @typedef {{status: string, reason?: string}} Fidelity
 * @typedef {{id: string, value_ms: number | null}} Metric
 * @typedef {{id: string, state: string, progress?: Progress, failure?: Failure, metadata?: {url: string, conditions: Emulation, fidelity: Fidelity},
 *   report?: {problems?: Problem[], partial?: string, score: number | null, metrics: Metric[], artifacts?: {kind: string, id: string}[], prioritized_recommendations: string[], warnings?: string[]}}} Audit
 * @typedef {{code: string, message: string}} Problem
 * @typedef {{id: string, state: string, url?: string, session_id?: string, owner?: string, created_at: string, conditions?: Emulation,
 *   progress?: Progress, failure?: Failure, problems?: Problem[], partial?: string, fidelity?: Fidelity, score: number | null, metrics?: Record<string, number | null>}} AuditSummary
 * @typedef {{id: string, name?: string, state: string, progress: Progress, pages: number, cells: number, runs: number, failed_runs: number,
 *   running: number, estimate_s: number, eta_s?: number, created_at: string, owner?: string, warnings?: string[], variants?: number, verdict?: string, monitor_id?: string}} Sweep
 * @typedef {{id: string, url: string, bytes: number, owner?: string, recorded_at: string, expires_at?: string, progress?: Progress, failure?: Failure,
 *   problems?: Problem[], warnings?: string[]}} Recording
 * @typedef {{path: string, artifact_id: string}} TrialFile
 * @typedef {{id: string, title: string, outcome: string, reason?: string, metric: string, saving_ms: number | null, control_ms?: number, patch: string, files?: TrialFile[]}} Trial
 * @typedef {{url?: string, progress?: Progress, failure?: Failure, experiments?: Trial[], report?: TrialFile, warnings?: string[]}} Experiment
 * @typedef {{id: string, state: string, url: string, owner?: string, created_at: string, progress?: Progress, failure?: Failure, tried: number, best?: Trial,
 *   warnings?: string[]}} ExperimentSummary
 * @typedef {{run: number, at: string, sweep_id?: string, recheck_id?: string, label?: string}} Run
 * @typedef {{id: string, name: string, state: string, reason?: Failure, health?: string, schedule: string, time_zone: string, cells: number, next_run_at?: string,
 *   slower?: {metric: string}[], running?: Run[], last_run?: Run, webhook?: {host: string}, webhook_secret?: string, owner?: string, warnings?: string[]}} Monitor
 * @typedef {{device: string, network: string, cpu_rate?: number, cpu_tier?: string, users: number}} Condition
 * @typedef {Condition & {url: string, status: string, mark?: string, reason?: string, budgets?: {metric: string, met: boolean}[],
 *   medians?: Record<string, number>, spreads?: Record<string, number>, again?: Record<string, number>}} Reading
 * @typedef {Run & {cancelled?: boolean, failure?: string, cells: Reading[]}} Point
 * @typedef {{kind: string, message: string, url?: string, condition?: Condition, metric?: string, also?: {metric: string}[], cause: string, first: Run, previous?: Run, found: Run}} Change
 * @typedef {{points: Point[], changes: Change[], metrics: string[], cursor?: string}} History
 *
 * @typedef {object} Context What a view is given.
 * @property {AbortSignal} signal Aborts when the user leaves the view.
 * @property {string} id The id in the address.
 * @property {URLSearchParams} query
 * @property {Promise<Caller>} me
 */
export {};
