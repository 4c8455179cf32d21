package seal

import (
	"bytes"
	"compress/gzip"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
)

// sealVersion is the first byte of sealed data. Version 1 is gzip inside
// AES-256-GCM, under a key derived from the secret and the record's name.
const sealVersion = 1

// ErrWrongKey reports sealed data that the secret does not open.
var ErrWrongKey = errors.New("the state was saved under another secret key, or is damaged")

// Encrypt compresses and encrypts plain. The result opens only under the same
// name, so it is of no use when copied to another record.
func Encrypt(secret, name string, plain []byte) ([]byte, error) {
	aead, err := newAEAD(secret, name)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if _, err := w.Write(plain); err != nil {
		return nil, err
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return aead.Seal([]byte{sealVersion}, nil, packed.Bytes(), []byte{sealVersion}), nil
}

// Decrypt reverses Encrypt.
func Decrypt(secret, name string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, ErrWrongKey
	}
	if sealed[0] != sealVersion {
		return nil, fmt.Errorf("the state is sealed in format %d, and this Slowlane reads format %d", sealed[0], sealVersion)
	}
	aead, err := newAEAD(secret, name)
	if err != nil {
		return nil, err
	}
	packed, err := aead.Open(nil, nil, sealed[1:], sealed[:1])
	if err != nil {
		return nil, ErrWrongKey
	}
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func newAEAD(secret, name string) (cipher.AEAD, error) {
	if secret == "" {
		return nil, errors.New("no secret key is set")
	}
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "slowlane saved state "+name, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
