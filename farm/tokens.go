package farm

// TokenStore holds tokens.
type TokenStore interface{}
