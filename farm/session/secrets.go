package session

import (
	"encoding/json"

	"slowlane/farm"
	"slowlane/farm/seal"
	"slowlane/internal/redact"
)

// sealSecrets takes out of r's request what Redis must not show: its site, and the secrets of its first URL.
func (m *Manager) sealSecrets(r *Record) (err error) {
	site := r.Request.Site()
	if !site.IsEmpty() || r.Request.Outages != nil { // A release that reads only the plain format would ignore them.
		r.Format = seal.SealedFormat
	}
	site.TunnelID, site.RecordingID = "", "" // no secrets
	if !site.IsEmpty() && len(m.SealKeys) > 0 {
		plain, _ := json.Marshal(site) // it came from JSON
		if r.SealedSite, err = m.SealKeys.Seal(r.ID, plain); err != nil {
			return err
		}
		r.SiteFingerprint = farm.Fingerprint(site)
		r.Request.Headers, r.Request.SiteOptions = nil, farm.SiteOptions{TunnelID: r.Request.TunnelID, RecordingID: r.Request.RecordingID}
	}
	shown := redact.Text(r.Request.URL)
	if shown == r.Request.URL {
		return nil
	}
	if r.SealedURL, err = m.SealKeys.Seal(r.ID, []byte(r.Request.URL)); r.SealedURL != nil {
		r.Format, r.Request.URL = seal.SealedFormat, shown
	}
	return err
}

// firstURL is the URL that r's session starts on, whole.
func (m *Manager) firstURL(r *Record) (string, error) {
	if r.SealedURL == nil {
		return r.Request.URL, nil
	}
	address, err := m.SealKeys.Unseal(r.ID, r.SealedURL)
	return string(address), err
}

// siteOf is what a session that is not ready yet has asked of its site.
func (m *Manager) siteOf(r *Record) (site farm.Site, err error) {
	if r.SealedSite == nil {
		return r.Request.Site(), nil
	}
	plain, err := m.SealKeys.Unseal(r.ID, r.SealedSite)
	if err != nil {
		return site, err
	}
	err = json.Unmarshal(plain, &site)
	return site, err
}
