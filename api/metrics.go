package api

func (s *Server) metricsRoutes() {}
