package farm

// ForkNetwork is what a fork's request says of its branches' traffic. Requests embed it.
type ForkNetwork struct {
	Writes      *WritePolicy `json:"writes,omitempty" doc:"Exceptions to the write gate, which by default lets only reads leave a branch"`
	Cache       *bool        `json:"cache,omitempty" doc:"false turns off the cache that branches share, and with it the prefetcher"`
	Prefetch    *Prefetch    `json:"prefetch,omitempty" doc:"How likely next pages are fetched ahead"`
	Determinism *Determinism `json:"determinism,omitempty" doc:"What to pin, the same in branches and commit"`
}

// WritePolicy changes what the write gate does. A pattern is "[METHOD ]URL", where URL is a
// whole URL or starts with / for a path on any host, and * stands for any text.
type WritePolicy struct {
	Allow      []string        `json:"allow,omitempty" doc:"Patterns that really leave each branch, such as POST /graphql or wss://live.example/*"`
	Respond    []GivenResponse `json:"respond,omitempty" doc:"Requests to answer without sending them"`
	Shadow     []Shadow        `json:"shadow,omitempty" doc:"Origins whose writes go to another origin"`
	UnsafeGets []string        `json:"unsafe_gets,omitempty" doc:"Patterns of GETs with side effects, to hold back beside those that plainly act, such as /logout"`
	BlockHosts []string        `json:"block_hosts,omitempty" doc:"Hosts to block with their subdomains, beside the known analytics hosts"`
}

// GivenResponse answers the requests that match, which the gate would otherwise hold back.
type GivenResponse struct {
	Match   string            `json:"match" doc:"A pattern such as POST /cart/*"`
	Status  int               `json:"status,omitempty" doc:"200 to 599; 200 by default"`
	Headers map[string]string `json:"headers,omitempty" doc:"The response's headers"`
	Body    string            `json:"body,omitempty" doc:"The response's body"`
}

// Shadow sends the writes for one origin to another.
type Shadow struct {
	From string `json:"from" doc:"The real origin, such as https://shop.example"`
	To   string `json:"to" doc:"The origin that gets its writes, with their headers"`
}

// Prefetch tunes the prefetcher.
type Prefetch struct {
	Off      bool     `json:"off,omitempty" doc:"Fetch nothing ahead"`
	URLs     []string `json:"urls,omitempty" doc:"Likely next URLs, beside those that the branches' steps lead to"`
	Origins  []string `json:"origins,omitempty" doc:"Origins that may be fetched beside the page's own"`
	RatePerS float64  `json:"rate_per_s,omitempty" doc:"Requests a second, up to 50; 10 by default"`
}

// Determinism pins what would differ between a branch and its replay.
type Determinism struct {
	Seed          *int64   `json:"seed,omitempty" doc:"Seeds Math.random"`
	Clock         string   `json:"clock,omitempty" doc:"The time at which Date stands still: RFC 3339, or now"`
	Timezone      string   `json:"timezone,omitempty" doc:"An IANA time zone"`
	Locale        string   `json:"locale,omitempty" doc:"A language tag such as de-DE"`
	CryptoOrigins []string `json:"crypto_origins,omitempty" doc:"Origins in which crypto.getRandomValues and randomUUID follow the seed too, and so are predictable"`
}

// What the gate did with a request, as GatedRequest.Outcome.
const (
	OutcomeBlocked  = "blocked"
	OutcomeAnswered = "answered"
	OutcomeShadowed = "shadowed"
	OutcomeAllowed  = "allowed"
	OutcomeSent     = "sent"
)

// Why a request is not a plain read, as GatedRequest.Reason.
const (
	ReasonWrite     = "write"
	ReasonSocket    = "socket"
	ReasonAnalytics = "analytics"
	ReasonUnsafeGet = "unsafe_get"
)

// GatedRequest is a request that was not a plain read. Its headers and body are not kept.
type GatedRequest struct {
	Method    string `json:"method"`
	URL       string `json:"url"`
	Channel   string `json:"channel" doc:"document, fetch, ping, report, websocket, webtransport, webrtc, or another resource type"`
	Source    string `json:"source" doc:"page, popup, frame, worker, shared_worker or service_worker"`
	Reason    string `json:"reason" enum:"write,socket,analytics,unsafe_get"`
	Outcome   string `json:"outcome" enum:"blocked,answered,shadowed,allowed,sent"`
	BodyBytes int    `json:"body_bytes,omitempty"`
}

// GateReport is what one branch, or one commit, did on the network.
type GateReport struct {
	HeldBack      []GatedRequest `json:"held_back" doc:"The first 100 requests that did not reach their server"`
	Sent          []GatedRequest `json:"sent" doc:"The first 100 writes that were let through to their server"`
	HeldBackCount int            `json:"held_back_count"`
	SentCount     int            `json:"sent_count"`
	BlockedWrites int            `json:"blocked_writes" doc:"How many of those held back were not analytics"`
	Requests      int            `json:"requests"`
	NetworkBytes  int64          `json:"network_bytes" doc:"Bytes on a branch's connections, both ways; 0 for a commit"`
	CacheHits     int            `json:"cache_hits"`
	CacheBytes    int64          `json:"cache_bytes" doc:"Bytes of the bodies that came from the shared cache"`
}

// ForkTraffic sums up a fork's branches, its commit and its prefetcher.
type ForkTraffic struct {
	BlockedWrites   int   `json:"blocked_writes"`
	Requests        int   `json:"requests"`
	NetworkBytes    int64 `json:"network_bytes" doc:"Bytes on the connections of the branches and the prefetcher"`
	CacheHits       int   `json:"cache_hits"`
	CacheMisses     int   `json:"cache_misses"`
	CacheBytes      int64 `json:"cache_bytes"`
	Seeded          int   `json:"seeded" doc:"Responses that the cache took over from the parent"`
	Prefetched      int   `json:"prefetched" doc:"Responses that the prefetcher stored"`
	PrefetchUsed    int   `json:"prefetch_used" doc:"How many of those a branch or the commit asked for"`
	PrefetchRefused int   `json:"prefetch_refused" doc:"URLs left alone: another origin, an action, or robots.txt"`
	PrefetchBytes   int64 `json:"prefetch_bytes"`
}
