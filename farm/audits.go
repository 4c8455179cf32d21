package farm

// The values of an audit's cache field.
const (
	CacheCold = "cold"
	CacheWarm = "warm"
)

// RunRequest asks a lease agent to measure one load, under the lease's conditions.
type RunRequest struct {
	URL       string            `json:"url,omitempty" doc:"Empty for the tab's current page"`
	TabID     int               `json:"tab_id,omitempty"`
	Engine    string            `json:"engine,omitempty" enum:"native,lighthouse"`
	Cache     string            `json:"cache,omitempty" enum:"cold,warm"`
	Headers   map[string]string `json:"headers,omitempty"`
	TimeoutS  int               `json:"timeout_s,omitempty"`
	Artifacts bool              `json:"artifacts,omitempty" doc:"Keep the run's files"`
}
