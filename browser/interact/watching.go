package interact

import "slowlane/farm"

// OpenDialog returns the unanswered dialog that freezes a tab, or nil.
func (d *Driver) OpenDialog(tabID int) *farm.StepDialog {
	t, err := d.tab(tabID)
	if err != nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if asking := d.asking(t); asking != nil {
		return new(asking.dialog.StepDialog)
	}
	return nil
}

// AnswerDialog answers that dialog for a person who watches, without waiting for a turn.
func (d *Driver) AnswerDialog(tabID int, accept bool, text *string) {
	t, err := d.tab(tabID)
	if err != nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if asking := d.asking(t); asking != nil {
		d.answer(asking, answer{accept, text})
	}
}
