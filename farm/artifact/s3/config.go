package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"slowlane/farm/artifact"
)

// tries is how often a request is sent before the bucket counts as unavailable.
const tries = 3

// Config says where the bucket is, and how to sign in.
type Config struct {
	// Endpoint is an http(s) URL without a path. The default is AWS.
	Endpoint string
	// Region is asked of the server if it is empty.
	Region string
	// Bucket must exist.
	Bucket string
	// Prefix is the folder of the store's objects. Other objects in it are left alone.
	Prefix string
	// Without AccessKey and SecretKey, the AWS_* variables, the shared credentials file and a web identity
	// token are tried in that order.
	AccessKey, SecretKey string
	// InstanceRole also allows asking the machine or the container for its role.
	InstanceRole bool
	Limits       artifact.Limits
}

var prefixForm = regexp.MustCompile(`^([\w-][\w.-]*/)*$`)

// checked returns c with its defaults, and its endpoint.
func (c Config) checked() (_ Config, endpoint *url.URL, err error) {
	if c.Limits, err = c.Limits.WithDefaults(); err != nil {
		return c, nil, err
	}
	if c.Prefix = strings.Trim(c.Prefix, "/"); c.Prefix != "" {
		c.Prefix += "/"
	}
	// The endpoint is not quoted: a wrong one may hold a password.
	endpoint, err = url.Parse(cmp.Or(c.Endpoint, "https://s3.amazonaws.com"))
	switch {
	case err != nil || endpoint.Scheme != "http" && endpoint.Scheme != "https" || endpoint.Hostname() == "":
		err = errors.New("the endpoint is not an http(s) URL, such as https://s3.example.com")
	case endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" || endpoint.RawQuery != "":
		err = errors.New("the endpoint must have no user, path or query; the bucket and the keys are settings of their own")
	case s3utils.CheckValidBucketName(c.Bucket) != nil || strings.Contains(c.Bucket, ":"):
		err = fmt.Errorf("%.80q is not the name of a bucket", c.Bucket)
	case len(c.Prefix) > 500 || !prefixForm.MatchString(c.Prefix):
		err = fmt.Errorf("the prefix %.80q must be folders named with letters, digits, _, - and dots", c.Prefix)
	case (c.AccessKey == "") != (c.SecretKey == ""):
		err = errors.New("the access key and the secret key go together")
	}
	return c, endpoint, err
}

// Check reports what is wrong with c, without asking the server.
func (c Config) Check() error {
	_, _, err := c.checked()
	return err
}

func (c Config) connect(endpoint *url.URL) (*minio.Core, error) {
	keys := credentials.NewStaticV4(c.AccessKey, c.SecretKey, "")
	if c.AccessKey == "" {
		providers := []credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}}
		// Without a token this provider calls the cloud's metadata address, which is for the operator to allow.
		if c.InstanceRole || os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
			providers = append(providers, &credentials.IAM{Client: &http.Client{Timeout: 10 * time.Second}})
		}
		keys = credentials.NewChainCredentials(providers)
	}
	return minio.NewCore(endpoint.Host, &minio.Options{Creds: keys, Secure: endpoint.Scheme == "https", Region: c.Region, MaxRetries: tries})
}

// explain turns the client's error into one of package artifact. It leaves out the bucket's address,
// since errors reach users.
func explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	if e, ok := errors.AsType[minio.ErrorResponse](err); ok {
		switch {
		case e.Code == "NoSuchKey":
			return artifact.ErrNotFound
		case e.StatusCode == http.StatusInsufficientStorage || strings.Contains(e.Code, "QuotaExceeded"):
			return fmt.Errorf("%w: the bucket is full (%.80s)", artifact.ErrFull, e.Code)
		}
		return fmt.Errorf("%w: S3 answered %.80s: %.200s", artifact.ErrUnavailable, e.Code, e.Message)
	}
	if e, ok := errors.AsType[*url.Error](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*net.OpError](err); ok {
		err = e.Err
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		err = errors.New(e.Err)
	}
	return fmt.Errorf("%w: S3 did not answer: %w", artifact.ErrUnavailable, err)
}
