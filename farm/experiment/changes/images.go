package changes

import (
	"bytes"
	"fmt"
	"image"
	_ "image/gif" // for its size
	"image/jpeg"
	"image/png"
	"math"
	"path"
	"slices"
	"strings"

	"golang.org/x/image/draw"
	_ "golang.org/x/image/webp" // to be read
	"golang.org/x/net/html"

	"slowlane/farm"
)

const (
	// maxPixels bounds an image that is decoded, which takes four bytes for each.
	maxPixels   = 40_000_000
	jpegQuality = 75
)

// optimizeImages brings the images that the audit has named down to the size that they are shown at, and
// encodes them anew.
func (s *Site) optimizeImages() *Change {
	c, saved, scales := &Change{ID: "optimize-images"}, 0, map[*file]float64{}
	for _, r := range s.found(farm.FindingImageEncoding) {
		scales[s.named(r.URL)] = 1
	}
	for _, r := range s.found(farm.FindingImageSize) { // The waste is the share of its pixels that is not shown.
		if f := s.named(r.URL); f != nil {
			scales[f] = math.Sqrt(min(max(1-r.SavingsKB*1024/float64(len(f.content)), 0.001), 1))
		}
	}
	for _, f := range s.files {
		if scales[f] == 0 || !s.isOwn(f.URL) {
			continue
		}
		renames := s.renaming(f, ".jpg")
		b, ok := encodeAnew(f, scales[f], len(renames) > 0)
		if !ok || len(f.content)-len(b.content) < max(minSaved, len(f.content)/10) {
			continue
		}
		if b.renamed != "" {
			c.edits = append(c.edits, renames...)
		}
		c.replace(f, b)
		saved += len(f.content) - len(b.content)
	}
	c.Title = fmt.Sprintf("Resize and re-encode images, by %d KB", saved>>10)
	c.notes = []string{"These images fit the device that was measured. Offer larger ones with srcset."}
	return c
}

func withExtension(f *file, extension string) string {
	name := path.Base(f.address.EscapedPath())
	return strings.TrimSuffix(name, path.Ext(name)) + extension
}

// renaming lists the edits that give a file another extension wherever the page and its style sheets name it.
func (s *Site) renaming(f *file, extension string) (edits []edit) {
	name := path.Base(f.address.EscapedPath())
	isTaken := slices.ContainsFunc(s.files, func(o *file) bool {
		other := path.Base(o.address.EscapedPath())
		return o != f && (other == name || other == withExtension(f, extension))
	})
	for _, in := range s.files {
		if isTaken || path.Ext(name) == "" || in != s.page && (in.Type() != "text/css" || !s.isOwn(in.URL)) {
			continue
		}
		for at := 0; ; at += len(name) {
			next := bytes.Index(in.content[at:], []byte(name))
			if next < 0 {
				break
			}
			at += next
			if at > 0 && strings.ContainsRune(`/"'(= ,`, rune(in.content[at-1])) {
				edits = append(edits, edit{in, at, at + len(name), withExtension(f, extension)})
			}
		}
	}
	return edits
}

// encodeAnew keeps an image's format, unless it is a photo that may become a JPEG.
func encodeAnew(f *file, scale float64, mayRename bool) (b body, ok bool) {
	size, format, err := image.DecodeConfig(bytes.NewReader(f.content))
	if err != nil || format == "gif" || size.Width*size.Height > maxPixels {
		return b, false
	}
	original, _, err := image.Decode(bytes.NewReader(f.content))
	if err != nil {
		return b, false
	}
	scaled := image.NewRGBA(image.Rect(0, 0, int(math.Ceil(float64(size.Width)*scale)), int(math.Ceil(float64(size.Height)*scale))))
	draw.CatmullRom.Scale(scaled, scaled.Bounds(), original, original.Bounds(), draw.Src, nil)
	var asJPEG, asPNG bytes.Buffer // which take all
	_ = jpeg.Encode(&asJPEG, scaled, &jpeg.Options{Quality: jpegQuality})
	if format == "jpeg" {
		return body{content: asJPEG.Bytes()}, true
	}
	_ = png.Encode(&asPNG, scaled)
	if mayRename && scaled.Opaque() && 2*asJPEG.Len() < asPNG.Len() {
		return body{asJPEG.Bytes(), withExtension(f, ".jpg"), "image/jpeg"}, true
	}
	return body{content: asPNG.Bytes()}, format == "png"
}

// reserveSpace gives their sizes to the images whose arrival moved the page.
func (s *Site) reserveSpace() *Change {
	c := &Change{ID: "reserve-space", Metric: farm.MetricCLS}
	var sized []string
	for _, t := range s.tags {
		i := slices.IndexFunc(s.audit.Report.Diagnostics.LayoutShifts, func(shift farm.LayoutShift) bool {
			return shift.Cause == "unsized_media" && s.shows(t, s.named(shift.CauseURL))
		})
		if i < 0 || t.has("width") && t.has("height") {
			continue
		}
		f := s.named(s.audit.Report.Diagnostics.LayoutShifts[i].CauseURL)
		size, _, err := image.DecodeConfig(bytes.NewReader(f.content))
		if err != nil || size.Width*size.Height == 0 {
			continue
		}
		var given int
		attributes := fmt.Sprintf(`width="%d" height="%d"`, size.Width, size.Height)
		if _, err := fmt.Sscanf(t.get("width")+" px", "%d px", &given); err == nil {
			attributes = fmt.Sprintf(`height="%d"`, given*size.Height/size.Width)
		} else if t.has("width") || t.has("height") {
			continue
		}
		// A style sheet may narrow the image, whose height must then follow.
		c.edits = append(c.edits, s.adding(t, attributes+` style="`+html.EscapeString(strings.TrimSpace("height: auto; "+t.get("style")))+`"`), s.removing(t, "style"))
		sized = append(sized, path.Base(s.path(f)))
	}
	c.Title = "Reserve the space of " + strings.Join(sized[:min(len(sized), 3)], ", ")
	return c
}
