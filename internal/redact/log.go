package redact

import "log/slog"

// LogAttr is a slog.HandlerOptions.ReplaceAttr that redacts messages, strings and errors.
func LogAttr(_ []string, a slog.Attr) slog.Attr {
	switch value := a.Value.Any().(type) {
	case string:
		return slog.String(a.Key, Text(value))
	case error:
		return slog.String(a.Key, Text(value.Error()))
	}
	return a
}
