// Package s3test runs a real S3 server, MinIO, for tests.
package s3test

import (
	"crypto/rand"
	"net"
	"os/exec"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	ft "slowlane/internal/farmtest"
)

// Server is an S3 server on loopback, with one empty bucket.
type Server struct {
	URL, Bucket, AccessKey, SecretKey string
}

// Start runs a server that ends with the test.
func Start(t testing.TB) Server {
	program, err := exec.LookPath("minio")
	if err != nil {
		t.Fatal("minio is not on PATH; make test installs it")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	ft.Must(t, err)
	address := free.Addr().String()
	ft.Must(t, free.Close())

	s := Server{URL: "http://" + address, Bucket: "artifacts", AccessKey: "slowlane", SecretKey: rand.Text()}
	// MINIO_UPDATE keeps it from asking its makers for a newer release.
	env := []string{"MINIO_ROOT_USER=" + s.AccessKey, "MINIO_ROOT_PASSWORD=" + s.SecretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_CI_CD=on", "HOME=" + ft.TempDir(t)}
	ft.Start(t, env, program, "server", "--address", address, ft.TempDir(t)).Await(`(API: )`)
	client, err := minio.New(address, &minio.Options{Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, "")})
	ft.Must(t, err)
	ft.Eventually(t, func() error { return client.MakeBucket(t.Context(), s.Bucket, minio.MakeBucketOptions{}) })
	return s
}
