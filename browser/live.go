package browser

func (a *Agent) liveRoutes() {}
