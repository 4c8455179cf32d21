package seal

import (
	"bytes"
	"errors"
	"testing"

	"pgregory.net/rapid"
)

func TestOnlyItsKeyAndNameOpenWhatIsEncrypted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		plain := rapid.SliceOf(rapid.Byte()).Draw(t, "plain")
		sealed, err := Encrypt("key", "one", plain)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Decrypt("key", "one", sealed); err != nil || !bytes.Equal(got, plain) {
			t.Fatalf("Decrypt = %q, %v", got, err)
		}
		if again, _ := Encrypt("key", "one", plain); bytes.Equal(again, sealed) {
			t.Fatal("two seals are equal")
		}
		if _, err := Decrypt("other key", "one", sealed); !errors.Is(err, ErrWrongKey) {
			t.Fatalf("under another key: %v", err)
		}
		if _, err := Decrypt("key", "two", sealed); !errors.Is(err, ErrWrongKey) {
			t.Fatalf("under another name: %v", err)
		}
		sealed[rapid.IntRange(0, len(sealed)-1).Draw(t, "flipped")] ^= 1
		if _, err := Decrypt("key", "one", sealed); err == nil {
			t.Fatal("damaged data opened")
		}
	})
}
