package browser

func (a *Agent) verifyRoutes() {}
