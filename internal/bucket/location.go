package bucket

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"strings"
)

// Variable names the bucket of a server whose settings name none.
const Variable = "HOTCELL_BUCKET"

// A Location says where a bucket is. It holds no secret.
type Location struct {
	Name string
	// Prefix is empty, or ends in a slash.
	Prefix string
	// Endpoint is a scheme and a host, and empty for Amazon's own.
	Endpoint, Region string
}

const lowerCase, upperCase = "abcdefghijklmnopqrstuvwxyz0123456789", "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

func isOf(text, allowed string) bool {
	return text != "" && text[0] != '.' && strings.Trim(text, allowed) == ""
}

// Parse reads s3://BUCKET[/PREFIX][?endpoint=URL&region=REGION]. Its errors never repeat the
// text, in which someone may have put a password.
func Parse(text string) (Location, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Scheme != "s3" || u.Fragment != "":
		return Location{}, errors.New("it is not a bucket's URL: write s3://BUCKET[/PREFIX][?endpoint=URL&region=REGION]")
	case u.User != nil:
		return Location{}, errors.New("a bucket's URL takes no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case !isOf(u.Host, lowerCase+"-."):
		return Location{}, errors.New("a bucket's name has lower-case letters, digits, - and dots: give a server's address as ?endpoint=URL")
	}
	l := Location{Name: u.Host}
	for part := range strings.FieldsFuncSeq(u.Path, func(r rune) bool { return r == '/' }) {
		if !isOf(part, lowerCase+upperCase+"-_.") {
			return Location{}, errors.New("each part of a bucket's prefix has letters, digits, -, _ and dots, and starts with no dot")
		}
		l.Prefix += part + "/"
	}
	options, err := url.ParseQuery(u.RawQuery)
	for name, values := range options {
		if name != "endpoint" && name != "region" || len(values) > 1 {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return Location{}, errors.New("a bucket's URL takes the options endpoint and region, once each, and no others")
	}
	l.Region = cmp.Or(options.Get("region"), os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION"), "us-east-1")
	if !isOf(l.Region, lowerCase+upperCase+"-_") {
		return Location{}, errors.New("a bucket's region has letters, digits, - and _")
	}
	l.Endpoint, err = parseEndpoint(cmp.Or(options.Get("endpoint"), os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL")))
	return l, err
}

func parseEndpoint(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !isOf(u.Host, lowerCase+upperCase+"-_.:[]") || strings.TrimSuffix(text, "/") != u.Scheme+"://"+u.Host {
		return "", errors.New("a bucket's endpoint is https://HOST[:PORT] or http://HOST[:PORT], with no user and no path")
	}
	return u.Scheme + "://" + u.Host, nil
}

func (l Location) String() string { return strings.TrimSuffix("s3://"+l.Name+"/"+l.Prefix, "/") }

// base returns the URL to which a slash and a key are added.
func (l Location) base() string {
	switch {
	case l.Endpoint != "":
		return l.Endpoint + "/" + l.Name
	case strings.Contains(l.Name, "."): // Amazon's certificates cover only one label
		return "https://s3." + l.Region + ".amazonaws.com/" + l.Name
	}
	return "https://" + l.Name + ".s3." + l.Region + ".amazonaws.com"
}
