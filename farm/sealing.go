package farm

import (
	"net/http"

	"slowlane/farm/savedstate"
	"slowlane/internal/redact"
)

var errSecretUnreadable = Errorf(http.StatusServiceUnavailable, "secret_unreadable", "this server cannot open the secrets that another has stored").
	WithHint("Give every API and worker the same --secret-key.")

// Seal encrypts what the record with this id must hold, but Redis and its files must not show. It
// returns nil on a farm with no key at all.
func (s *Service) Seal(id string, plain []byte) ([]byte, error) {
	if len(s.SealKeys) == 0 {
		return nil, nil
	}
	return savedstate.Seal(s.SealKeys[0], id, plain)
}

// Unseal reverses Seal.
func (s *Service) Unseal(id string, sealed []byte) ([]byte, error) {
	for _, key := range s.SealKeys {
		if plain, err := savedstate.Unseal(key, id, sealed); err == nil {
			return plain, nil
		}
	}
	return nil, errSecretUnreadable
}

// sealURL takes the secrets out of the URL that r's session starts on.
func (s *Service) sealURL(r *Record) (err error) {
	shown := redact.Text(r.Request.URL)
	if shown == r.Request.URL {
		return nil
	}
	if r.SealedURL, err = s.Seal(r.ID, []byte(r.Request.URL)); r.SealedURL != nil {
		r.Format, r.Request.URL = sealedFormat, shown
	}
	return err
}

// FirstURL is the URL that r's session starts on, whole.
func (s *Service) FirstURL(r *Record) (string, error) {
	if r.SealedURL == nil {
		return r.Request.URL, nil
	}
	address, err := s.Unseal(r.ID, r.SealedURL)
	return string(address), err
}

// A session or a job has the later format only if a part of it is sealed, so that the others pass
// between releases while a farm is upgraded.
const plainFormat, sealedFormat = 1, 2

// sealJob encrypts the request of a job that is to run, or the result of one that has.
func (s *Service) sealJob(j *Job) (err error) {
	part := j.sealedPart()
	if j.Sealed, err = s.Seal(j.ID, *part); j.Sealed != nil {
		j.Format, *part = sealedFormat, nil
	}
	return err
}

// unsealJob reverses sealJob, on a job that is not stored again.
func (s *Service) unsealJob(j *Job) (err error) {
	if j.Sealed != nil {
		*j.sealedPart(), err = s.Unseal(j.ID, j.Sealed)
	}
	return err
}
