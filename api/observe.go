package api

func (s *Server) observeRoutes() {}
