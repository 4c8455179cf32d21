package api

func (s *Server) forkRoutes() {}
