package queue

import (
	"context"
	_ "embed"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	keyAdmitting = "slowlane:admitting" // the token of whoever places sessions
	keyWanted    = "slowlane:wanted"    // exists if another pass was asked for meanwhile
	// admitFor is how long placing waits for a process that died in a pass.
	admitFor = 2 * time.Second
)

var (
	//go:embed admit.lua
	admitLua    string
	admitScript = redis.NewScript(admitLua)
)

// MayAdmit implements session.Store.
func (s *Store) MayAdmit(ctx context.Context, token string, raced bool) (bool, error) {
	may, err := admitScript.Run(ctx, s.redis, []string{keyLine, keyAdmitting, keyWanted}, token, raced, admitFor.Milliseconds()).Bool()
	return may, s.failed(ctx, err)
}
