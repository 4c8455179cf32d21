package farm

// Egress says where pages may connect.
type Egress struct{}
