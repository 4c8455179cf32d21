package chrome

import (
	"context"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

// Frame is the part of cdp.Frame that is used here. Every step asks for its tab's frames several times.
type Frame struct {
	ID             cdp.FrameID  `json:"id"`
	ParentID       cdp.FrameID  `json:"parentId"`
	LoaderID       cdp.LoaderID `json:"loaderId"`
	URL            string       `json:"url"`
	Fragment       string       `json:"urlFragment"`
	UnreachableURL string       `json:"unreachableUrl"`
}

// FrameTree is a frame with those below it that live in the same target.
type FrameTree struct {
	Frame    Frame       `json:"frame"`
	Children []FrameTree `json:"childFrames"`
}

// FrameTree asks a tab or a cross-process frame for its frames.
func (t *Target) FrameTree(ctx context.Context) (FrameTree, error) {
	var reply struct {
		Tree FrameTree `json:"frameTree"`
	}
	err := CallInto(ctx, t, page.GetFrameTree, cdp.Empty{}, &reply)
	return reply.Tree, err
}

// FrameID is the id of the own frame of a tab or a cross-process frame.
func (t *Target) FrameID() cdp.FrameID { return cdp.FrameID(t.ID) }

// KeepsDocument reports whether a navigation stays within its document, as a jump to a fragment does.
func KeepsDocument(kind page.FrameStartedNavigatingNavigationType) bool {
	return kind == page.FrameStartedNavigatingNavigationTypeSameDocument ||
		kind == page.FrameStartedNavigatingNavigationTypeHistorySameDocument
}
