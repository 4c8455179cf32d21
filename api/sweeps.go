package api

func (s *Server) sweepRoutes() {}
