package observe

import "github.com/chromedp/cdproto/runtime"

// topFrame is the innermost call of a stack, or the zero frame.
func topFrame(stack *runtime.StackTrace) runtime.CallFrame {
	for ; stack != nil; stack = stack.Parent {
		if len(stack.CallFrames) > 0 {
			return *stack.CallFrames[0]
		}
	}
	return runtime.CallFrame{}
}
