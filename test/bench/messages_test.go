//go:build integration

package bench

import (
	"bytes"
	"crypto/rand"
	"sync"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/saltweir/saltweir/internal/salt/saltcrypt"
	"github.com/saltweir/saltweir/internal/salt/zmtp"
)

const (
	requestSize = 1 << 10 // of a return's envelope, at least; the request for a chunk is smaller
	chunkSize   = 1 << 20 // a master's file_buffer_size
	jid         = "20260101120000000000"

	encryptedStart = "\x86\xa3enc\xa3aes"
)

type fields = map[string]any

// messages holds what all minions and masters share. Each message is a whole frame.
type messages struct {
	key                            *saltcrypt.PrivateKey
	aes                            string
	token                          []byte
	accepted, returned, chunk, job []byte
}

var canned = sync.OnceValue(func() *messages {
	key := must(saltcrypt.GenerateKey())
	text := saltcrypt.NewKeyString()
	aes := must(saltcrypt.NewCrypticle(text))
	frame := func(v any) []byte { return zmtp.AppendFrame(nil, encode(v), false) }
	return &messages{
		key: key, token: key.Token(), aes: text,
		accepted: frame(fields{"enc": "clear", "sig": rsaBlock(), "load": encode(fields{
			"enc": "pub", "pub_key": key.Public().PEM(), "publish_port": 4505, "nonce": saltcrypt.NewNonce(),
			"aes": rsaBlock(), "session": rsaBlock(), "token": rsaBlock(), "sig": key.SignKeyString(text),
		})}),
		returned: frame(aes.Seal(encode(true), saltcrypt.NewNonce())),
		chunk:    frame(aes.Seal(encode(fields{"data": make([]byte, chunkSize), "dest": "big"}), saltcrypt.NewNonce())),
		job: frame(fields{"enc": "aes", "sig": rsaBlock(), "load": aes.Seal(encode(fields{
			"tgt": "*", "tgt_type": "glob", "fun": "test.ping", "arg": []string{}, "jid": jid, "ret": "", "user": "root",
		}), "")}),
	}
})

func signInRequest(id string) []byte {
	return request(fields{"enc": "clear", "version": 3, "load": fields{
		"cmd": "_auth", "id": id, "pub": canned().key.Public().PEM(), "token": rsaBlock(), "nonce": saltcrypt.NewNonce(),
		"enc_algo": saltcrypt.OAEPSHA1, "sig_algo": saltcrypt.PKCS1v15SHA1,
	}})
}

func returnRequest(id, sessionKey string) []byte {
	return encrypted(id, sessionKey, fields{
		"cmd": "_return", "jid": jid, "fun": "cmd.run", "fun_args": []string{"uptime"},
		"retcode": 0, "success": true, "return": string(bytes.Repeat([]byte("x"), 440)),
	})
}

func chunkRequest(id, sessionKey string) []byte {
	return encrypted(id, sessionKey, fields{"cmd": "_serve_file", "path": "big", "saltenv": "base", "loc": 0})
}

func encrypted(id, sessionKey string, load fields) []byte {
	load["id"], load["nonce"], load["ts"], load["tok"] = id, saltcrypt.NewNonce(), time.Now().Unix(), canned().token
	return request(fields{
		"enc": "aes", "version": 3, "id": id, "enc_algo": saltcrypt.OAEPSHA1, "sig_algo": saltcrypt.PKCS1v15SHA1,
		"load": must(saltcrypt.NewCrypticle(sessionKey)).Seal(encode(load), ""),
	})
}

func request(envelope fields) []byte {
	return zmtp.AppendFrame(zmtp.AppendFrame(nil, nil, true), encode(envelope), false)
}

// rsaBlock stands for a signature or a wrapped key that nobody reads.
func rsaBlock() []byte {
	block := make([]byte, 256)
	_, _ = rand.Read(block) // it never fails
	return block
}

func encode(v any) []byte {
	var b bytes.Buffer
	if err := msgpack.NewEncoder(&b).SetSortMapKeys(true).Encode(v); err != nil {
		panic(err)
	}
	return b.Bytes()
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
