package browser

func (a *Agent) auditRoutes() {}
