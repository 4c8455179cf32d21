package farm

// PriorStore remembers which branches won.
type PriorStore interface{}
