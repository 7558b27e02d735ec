package bucket

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
)

// findCredentials takes the first source that the environment names. The instance metadata
// service is none of them: a host that runs strangers' code should not rest on it.
func findCredentials(region string, transport http.RoundTripper) (aws.CredentialsProvider, error) {
	client := &http.Client{Transport: transport, Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	var source aws.CredentialsProvider
	switch id, secret, container := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"), containerEndpoint(); {
	case id != "" && secret != "":
		fixed := aws.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: os.Getenv("AWS_SESSION_TOKEN")}
		source = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return fixed, nil })
	case os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		source = webIdentity{client, cmp.Or(os.Getenv("AWS_ENDPOINT_URL_STS"), os.Getenv("AWS_ENDPOINT_URL"), "https://sts."+region+".amazonaws.com")}
	case container != "":
		source = endpointcreds.New(container, func(o *endpointcreds.Options) {
			o.HTTPClient, o.AuthorizationToken = client, os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN")
			if path := os.Getenv("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); path != "" {
				o.AuthorizationTokenProvider = endpointcreds.TokenProviderFunc(func() (string, error) { return readToken(path) })
			}
		})
	default:
		return nil, errors.New("there are no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the variables of a web identity or a container's role")
	}
	return aws.NewCredentialsCache(source, func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = 5 * time.Minute }), nil
}

func containerEndpoint() string {
	if path := os.Getenv("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"); path != "" {
		return "http://169.254.170.2" + path // ECS's agent
	}
	return os.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
}

// readToken is called at each renewal, since the kubelet replaces the file.
func readToken(path string) (string, error) {
	token, err := os.ReadFile(path)
	return strings.TrimSpace(string(token)), err
}

// webIdentity trades a service account's token for a role's credentials. That is one unsigned
// request, for which the SDK's client would add half a millisecond to every start of hotcell.
type webIdentity struct {
	client   *http.Client
	endpoint string
}

func (w webIdentity) Retrieve(context.Context) (aws.Credentials, error) {
	token, err := readToken(os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE"))
	if err != nil {
		return aws.Credentials{}, err
	}
	response, err := w.client.PostForm(w.endpoint, url.Values{
		"Action": {"AssumeRoleWithWebIdentity"}, "Version": {"2011-06-15"}, "WebIdentityToken": {token},
		"RoleArn": {os.Getenv("AWS_ROLE_ARN")}, "RoleSessionName": {cmp.Or(os.Getenv("AWS_ROLE_SESSION_NAME"), "hotcell")},
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	defer response.Body.Close()
	var answer struct {
		Code  string `xml:"Error>Code"`
		Given struct {
			AccessKeyID                   string `xml:"AccessKeyId"`
			SecretAccessKey, SessionToken string
			Expiration                    time.Time
		} `xml:"AssumeRoleWithWebIdentityResult>Credentials"`
	}
	if xml.NewDecoder(io.LimitReader(response.Body, maxAnswer)).Decode(&answer) != nil || answer.Given.SecretAccessKey == "" {
		return aws.Credentials{}, fmt.Errorf("the token service answered %d %s: check AWS_ROLE_ARN, and whom that role trusts", response.StatusCode, safeCode(answer.Code))
	}
	given := answer.Given
	return aws.Credentials{AccessKeyID: given.AccessKeyID, SecretAccessKey: given.SecretAccessKey, SessionToken: given.SessionToken, CanExpire: true, Expires: given.Expiration}, nil
}
