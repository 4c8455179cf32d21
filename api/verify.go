package api

func (s *Server) verifyRoutes() {}
