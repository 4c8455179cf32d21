package api

func (s *Server) stepRoutes() {}
