package browser

type driving struct{}

func (a *Agent) startDriving() error { return nil }
