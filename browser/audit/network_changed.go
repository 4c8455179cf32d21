package audit

import (
	"net/http"

	"slowlane/farm"
)

// ErrNetworkChanged means that Chrome broke off a request because a network interface of its machine came
// or went, as when a container starts there. The page is not at fault, and another run usually works.
var ErrNetworkChanged = farm.Errorf(http.StatusServiceUnavailable, farm.CodeNetworkChanged, "Chrome broke off a request because the worker's network changed").
	WithHint("Try again. The docker and kubernetes drivers shield a browser from that.")

const networkChanged = "ERR_NETWORK_CHANGED"
