package emulate

import (
	"errors"
)

// Lift suspends or restores the throttles that cover the whole lease: the governor and the proxy's shape.
// It is for a lease that serves one run, whose untimed loads need not be slow. Offline stays in force.
func (e *Emulator) Lift(lifted bool) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	e.mu.Lock()
	e.lifted = lifted
	s := e.state
	e.shapeLink()
	e.mu.Unlock()
	return e.govern(s)
}

// Borrow suspends the governor, lets use set its rate, and then puts the lease's own back.
func (e *Emulator) Borrow(use func(govern func(rate float64) error) error) error {
	e.changing.Lock()
	defer e.changing.Unlock()
	if err := e.govern(state{}); err != nil {
		return err
	}
	err := use(e.governor.SetRate)
	e.mu.Lock()
	s := e.state
	e.mu.Unlock()
	return errors.Join(err, e.govern(s))
}
