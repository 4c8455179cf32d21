package link

import "slices"

const maxHosts = 1024

// hostMap keeps a value for each of the last maxHosts hosts that were put in.
// The zero value is empty.
type hostMap[V any] struct {
	values map[string]V
	order  []string // oldest first
}

func (m *hostMap[V]) get(host string) (V, bool) {
	v, ok := m.values[host]
	return v, ok
}

func (m *hostMap[V]) put(host string, v V) {
	m.delete(host)
	if len(m.order) == maxHosts {
		m.delete(m.order[0])
	}
	if m.values == nil {
		m.values = map[string]V{}
	}
	m.values[host] = v
	m.order = append(m.order, host)
}

func (m *hostMap[V]) delete(host string) {
	if _, ok := m.values[host]; ok {
		delete(m.values, host)
		m.order = slices.DeleteFunc(m.order, func(h string) bool { return h == host })
	}
}
