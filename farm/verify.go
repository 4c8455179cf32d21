package farm

import "context"

// AgentVerify is the lease agent's call that answers with a Verification.
const AgentVerify = "/verify"

// Verify measures, inside a session's browser, whether its conditions hold.
func (s *Service) Verify(ctx context.Context, id string) (v Verification, err error) {
	err = s.Call(ctx, id, AgentVerify, struct{}{}, &v)
	return v, err
}
