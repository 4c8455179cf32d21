package farm

// This file has the values of Error.Code. Programs branch on them, so none is ever renamed.

// Any call.
const (
	CodeCancelled         = "cancelled"
	CodeDraining          = "draining"
	CodeInternal          = "internal"
	CodeInterrupted       = "interrupted"
	CodeInvalidConditions = "invalid_conditions"
	CodeInvalidJSON       = "invalid_json"
	CodeInvalidRequest    = "invalid_request"
	CodeInvalidURL        = "invalid_url"
	CodeJobLost           = "job_lost"
	CodeJobNotFound       = "job_not_found"
	CodeKeyReused         = "key_reused"
	CodeTimeout           = "timeout"
	CodeTooLarge          = "too_large"
	CodeUnknownField      = "unknown_field"
	CodeUpgradeRequired   = "upgrade_required"
)

// Callers, their grants and their quotas.
const (
	CodeAdminOnly         = "admin_only"
	CodeCDPDisabled       = "cdp_disabled"
	CodeEgressDenied      = "egress_denied"
	CodeEmulationDisabled = "emulation_disabled"
	CodeEvalDisabled      = "eval_disabled"
	CodeForbiddenOrigin   = "forbidden_origin"
	CodeQuotaExceeded     = "quota_exceeded"
	CodeRateLimited       = "rate_limited"
	CodeTokenExists       = "token_exists"
	CodeTokenNotFound     = "token_not_found"
	CodeTokenRevoked      = "token_revoked"
	CodeTokensFull        = "tokens_full"
	CodeTooManyCalls      = "too_many_calls"
	CodeUnauthorized      = "unauthorized"
	CodeViewOnly          = "view_only"
)

// Sessions, and observing them.
const (
	CodeAlreadyLeased       = "already_leased"
	CodeBodyUnavailable     = "body_unavailable"
	CodeCursorExpired       = "cursor_expired"
	CodeFilesFull           = "files_full"
	CodeGovernorUnavailable = "governor_unavailable"
	CodeLeaseUnreachable    = "lease_unreachable"
	CodeNoPage              = "no_page"
	CodeObserveFailed       = "observe_failed"
	CodePageBusy            = "page_busy"
	CodeQueueFull           = "queue_full"
	CodeQueueTimeout        = "queue_timeout"
	CodeRequestNotFound     = "request_not_found"
	CodeSessionEnded        = "session_ended"
	CodeSessionNotFound     = "session_not_found"
	CodeSessionNotReady     = "session_not_ready"
	CodeTooManyClients      = "too_many_clients"
	CodeTooManyViewers      = "too_many_viewers"
)

// Reaching a site.
const (
	CodeInvalidCACert  = "invalid_ca_cert"
	CodeInvalidRule    = "invalid_rule"
	CodeRuleFailed     = "rule_failed"
	CodeTooManyTunnels = "too_many_tunnels"
	CodeTunnelClosed   = "tunnel_closed"
	CodeTunnelNotFound = "tunnel_not_found"
)

// Recordings and experiments.
const (
	CodeExperimentNotFound = "experiment_not_found"
	CodeInvalidRecording   = "invalid_recording"
	CodeNotRecorded        = "not_recorded"
	CodePatchFailed        = "patch_failed"
	CodeRecordingNotFound  = "recording_not_found"
	CodeRecordingTooLarge  = "recording_too_large"
	CodeWrongRecording     = "wrong_recording"
)

// Steps.
const (
	CodeAmbiguousTarget  = "ambiguous_target"
	CodeCovered          = "covered"
	CodeDialogOpen       = "dialog_open"
	CodeNavigationFailed = "navigation_failed"
	CodeInvalidSelector  = "invalid_selector"
	CodeNoDialog         = "no_dialog"
	CodeNoHistory        = "no_history"
	CodeNoMatch          = "no_match"
	CodeNoOption         = "no_option"
	CodeNotVisible       = "not_visible"
	CodePageChanged      = "page_changed"
	CodeScriptError      = "script_error"
	CodeStaleRef         = "stale_ref"
	CodeTabClosed        = "tab_closed"
	CodeTabCrashed       = "tab_crashed"
	CodeTabNotFound      = "tab_not_found"
	CodeTooManyTabs      = "too_many_tabs"
	CodeUnchanged        = "unchanged"
	CodeUploadFailed     = "upload_failed"
	CodeUploadLimit      = "upload_limit"
	CodeWrongElement     = "wrong_element"
	CodeMissed           = "missed"
	CodeOutOfBounds      = "out_of_bounds"
	CodeNoTouch          = "no_touch"
	CodeVideoUnavailable = "video_unavailable"
	CodeWrongTab         = "wrong_tab"
)

// Forks.
const (
	CodeAlreadyWritten    = "already_written"
	CodeBoundaryFailed    = "boundary_failed"
	CodeBranchClosed      = "branch_closed"
	CodeBranchFailed      = "branch_failed"
	CodeBranchNotFound    = "branch_not_found"
	CodeDiverged          = "diverged"
	CodeForkBusy          = "fork_busy"
	CodeForkClosed        = "fork_closed"
	CodeForkCommitted     = "fork_committed"
	CodeForkDiscarded     = "fork_discarded"
	CodeForkExpired       = "fork_expired"
	CodeForkFailed        = "fork_failed"
	CodeForkNotFound      = "fork_not_found"
	CodeInvalidGoal       = "invalid_goal"
	CodeLoginNeedsWrite   = "login_needs_write"
	CodeNoWinner          = "no_winner"
	CodePageDiffers       = "page_differs"
	CodePageNotForkable   = "page_not_forkable"
	CodePageReachedByPost = "page_reached_by_post"
	CodeParentChanged     = "parent_changed"
	CodeTooManyBranches   = "too_many_branches"
	CodeTooManyForks      = "too_many_forks"
)

// Audits, and the runs of sweeps.
const (
	CodeAuditNotFound     = "audit_not_found"
	CodeBadCertificate    = "bad_certificate"
	CodeConnectionRefused = "connection_refused"
	CodeDNSFailure        = "dns_failure"
	CodeHTTPError         = "http_error"
	CodeLighthouseFailed  = "lighthouse_failed"
	CodeLighthouseMissing = "lighthouse_missing"
	CodeLoadFailed        = "load_failed"
	CodeNetworkChanged    = "network_changed"
	CodeNoPaint           = "no_paint"
	CodeNodeMissing       = "node_missing"
	CodeNotAPage          = "not_a_page"
	CodeOffline           = "offline"
	CodePageCrashed       = "page_crashed"
	CodePageHung          = "page_hung"
	CodePageTimeout       = "page_timeout"
	CodePageUnreachable   = "page_unreachable"
	CodeRedirectLoop      = "redirect_loop"
	CodeStepFailed        = "step_failed"
	CodeTooManyRequests   = "too_many_requests"
	CodeTraceBusy         = "trace_busy"
	CodeTraceIncomplete   = "trace_incomplete"
)

// Sweeps.
const (
	CodeGroupTooLarge      = "group_too_large"
	CodeInvalidSitemap     = "invalid_sitemap"
	CodeRunLost            = "run_lost"
	CodeSitemapUnreachable = "sitemap_unreachable"
	CodeSweepNotFound      = "sweep_not_found"
	CodeSweepTooLarge      = "sweep_too_large"
)

// Monitors.
const (
	CodeInvalidSchedule = "invalid_schedule"
	CodeMonitorBusy     = "monitor_busy"
	CodeMonitorNotFound = "monitor_not_found"
	CodeMonitorStopped  = "monitor_stopped"
	CodeMonitorsFull    = "monitors_full"
)

// What is stored.
const (
	CodeArtifactNotFound     = "artifact_not_found"
	CodeArtifactStoreFull    = "artifact_store_full"
	CodeArtifactTooLarge     = "artifact_too_large"
	CodeArtifactsUnavailable = "artifacts_unavailable"
	CodeInvalidState         = "invalid_state"
	CodeNewerFormat          = "newer_format"
	CodeRedisFull            = "redis_full"
	CodeRedisUnavailable     = "redis_unavailable"
	CodeRedisUnfit           = "redis_unfit"
	CodeSecretKeyMissing     = "secret_key_missing"
	CodeSecretUnreadable     = "secret_unreadable"
	CodeStateNotFound        = "state_not_found"
	CodeStateTooLarge        = "state_too_large"
	CodeStateUnreadable      = "state_unreadable"
	CodeStatesFull           = "states_full"
	CodeStorageNotDurable    = "storage_not_durable"
)

// Starting a browser, and losing one.
const (
	CodeAgentIncompatible     = "agent_incompatible"
	CodeChromeFailed          = "chrome_failed"
	CodeChromeMissing         = "chrome_missing"
	CodeClusterQuota          = "cluster_quota"
	CodeDockerUnavailable     = "docker_unavailable"
	CodeEvicted               = "evicted"
	CodeImageMissing          = "image_missing"
	CodeImagePullFailed       = "image_pull_failed"
	CodeKubernetesUnavailable = "kubernetes_unavailable"
	CodeLimitUnsupported      = "limit_unsupported"
	CodeOutOfMemory           = "out_of_memory"
	CodePodDeleted            = "pod_deleted"
	CodePodFailed             = "pod_failed"
	CodePodPending            = "pod_pending"
	CodePodRefused            = "pod_refused"
	CodeSandboxUnavailable    = "sandbox_unavailable"
	CodeStartFailed           = "start_failed"
	CodeUnschedulable         = "unschedulable"
)

// The Go client and the command line.
const (
	CodeCommandFailed   = "command_failed"
	CodeFarmUnreachable = "farm_unreachable"
	CodeFarmUntrusted   = "farm_untrusted"
	CodeListenFailed    = "listen_failed"
	CodeNotSaved        = "not_saved"
	CodeUnexpectedReply = "unexpected_reply"
)
