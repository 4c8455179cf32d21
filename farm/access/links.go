package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"slowlane/farm"
)

// Address is where clients reach the farm, with no last slash. If it is empty, each reply uses the address
// that its request came to.
type Address string

type baseURLKey struct{}

// WithBaseURL notes the address that a request came to, such as https://host.
func WithBaseURL(ctx context.Context, base string) context.Context {
	return context.WithValue(ctx, baseURLKey{}, base)
}

// BaseURL is what links in a reply start with. It has no last slash.
func (a Address) BaseURL(ctx context.Context) string {
	base, _ := ctx.Value(baseURLKey{}).(string)
	return cmp.Or(string(a), base)
}

// SocketURL is BaseURL for WebSockets.
func (a Address) SocketURL(ctx context.Context) string {
	return "ws" + strings.TrimPrefix(a.BaseURL(ctx), "http")
}

// LinkLife is how long a link opens its artifact without a token.
const LinkLife = 24 * time.Hour

type linkKey struct{}

// WithLinks makes the artifact URLs under ctx carry their own permission, signed with secret. It is for
// callers who cannot send their token, as an AI agent whose MCP client holds it.
func WithLinks(ctx context.Context, secret string) context.Context {
	return context.WithValue(ctx, linkKey{}, secret)
}

// ArtifactURL is where the caller under ctx gets an artifact.
func (a Address) ArtifactURL(ctx context.Context, id string) string {
	address := a.BaseURL(ctx) + "/v1/artifacts/" + id
	if secret, _ := ctx.Value(linkKey{}).(string); secret != "" {
		address += "?link=" + link(secret, id, cmp.Or(CallerOf(ctx).TokenID, farm.AdminName), strconv.FormatInt(time.Now().Add(LinkLife).Unix(), 36))
	}
	return address
}

func link(secret, artifactID, tokenID, until string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintln(mac, "artifact link", artifactID, tokenID, until)
	return tokenID + "." + until + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// AuthenticateLink is Authenticate for the link to one artifact. A link dies with the token that was shown it.
func (s *Tokens) AuthenticateLink(ctx context.Context, secret, artifactID, given string) (Identity, error) {
	parts := strings.Split(given, ".")
	if len(parts) != 3 || !hmac.Equal([]byte(given), []byte(link(secret, artifactID, parts[0], parts[1]))) {
		return Identity{}, ErrUnauthorized
	}
	if until, _ := strconv.ParseInt(parts[1], 36, 64); time.Now().Unix() > until {
		return Identity{}, ErrUnauthorized.WithHint("The link has expired. Fetch the artifact with the token.")
	}
	if parts[0] == farm.AdminName {
		return Identity{}, nil
	}
	return s.Identify(ctx, parts[0])
}
