package api

func (s *Server) webRoutes() {}
