package browser

type forking struct{}

func (a *Agent) startForking() error { return nil }
