package farm

// SweepStore holds sweeps and their runs.
type SweepStore interface{}
