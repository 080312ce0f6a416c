BEGIN TRANSACTION;
CREATE TABLE admin_token (
	secret TEXT NOT NULL, 
	CONSTRAINT pk_admin_token PRIMARY KEY (secret)
);
INSERT INTO "admin_token" VALUES('rq-04zEA0zTGv3sbLgfL6_75ZeE0uzwwLBivTX82OiFO7s');
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0006');
CREATE TABLE api_keys (
	name TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	admin BOOLEAN NOT NULL, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	max_in_flight BIGINT, 
	created_at DATETIME NOT NULL, 
	revoked_at DATETIME, tenant TEXT REFERENCES tenants (id), metrics_only BOOLEAN DEFAULT 0 NOT NULL, previous_sha256 TEXT, overlap_ends_at DATETIME, 
	CONSTRAINT pk_api_keys PRIMARY KEY (name)
);
INSERT INTO "api_keys" VALUES('admin','4e6971869f143f4deff53f1626ff4b06616eb3684116be71db93ec6abbf125f4',1,NULL,NULL,NULL,'2026-12-30 04:21:09.745000',NULL,'tenant_663d23c82b9a5d987962cd8490830b1f6b873',0,NULL,NULL);
CREATE TABLE batch_lines (
	batch_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	custom_id TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	size BIGINT NOT NULL, 
	job_id TEXT, 
	refusal TEXT, 
	CONSTRAINT pk_batch_lines PRIMARY KEY (batch_id, number), 
	CONSTRAINT fk_batch_lines_batch_id FOREIGN KEY(batch_id) REFERENCES batches (id)
);
CREATE TABLE batches (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	key_name TEXT, 
	endpoint TEXT NOT NULL, 
	input_file_id TEXT NOT NULL, 
	completion_window TEXT NOT NULL, 
	output_lifetime INTEGER, 
	metadata TEXT NOT NULL, 
	stage TEXT NOT NULL, 
	cursor INTEGER NOT NULL, 
	checked_bytes BIGINT NOT NULL, 
	lines INTEGER NOT NULL, 
	refused INTEGER NOT NULL, 
	failures INTEGER NOT NULL, 
	models TEXT NOT NULL, 
	ending TEXT, 
	errors TEXT NOT NULL, 
	totals TEXT, 
	output_file_id TEXT, 
	error_file_id TEXT, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME NOT NULL, 
	in_progress_at DATETIME, 
	cancelling_at DATETIME, 
	finalizing_at DATETIME, 
	ended_at DATETIME, idempotency_key TEXT, request_digest TEXT, purged_at DATETIME, 
	CONSTRAINT pk_batches PRIMARY KEY (id)
);
INSERT INTO "batches" VALUES('batch_663d23e405a741d9ab894944edc81fb7882af','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin','/v1/chat/completions','file-663d23e4013f0edc6e8877d12802adb735b0f','24h',NULL,'{}','ended',2,483,2,1,0,'["HuggingFaceTB/SmolVLM-256M-Instruct"]','completed','[]','{"completed":1,"failed":1,"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"cancelled":0,"expired":0}','file-663d23e4a8237f688d0f13b69f2770672cbb0','file-663d23e4a826ad29541f1e3003288988e6c28','2026-12-30 04:21:38.954000','2026-12-31 04:21:38.954000','2026-12-30 04:21:39.026000',NULL,'2026-12-30 04:21:39.618000','2026-12-30 04:21:39.639000',NULL,NULL,NULL);
CREATE TABLE checkpoints (
	job_id TEXT NOT NULL, 
	attempt INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	deltas TEXT NOT NULL, 
	CONSTRAINT pk_checkpoints PRIMARY KEY (job_id, attempt, position), 
	CONSTRAINT fk_checkpoints_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "checkpoints" VALUES('resp_663d23e3ac9c1007c5e7b0668745b257d7ef4',1,0,'[[0,0,[38699]," Hello",null,null,null,"",[],null,""]]');
INSERT INTO "checkpoints" VALUES('resp_663d23e3ac9c1007c5e7b0668745b257d7ef4',1,1,'[[0,1,[49279],"",null,null,["stop",null],"",[],null,""]]');
CREATE TABLE commit_ledger (
	writer TEXT NOT NULL, 
	commits BIGINT NOT NULL, 
	last_seen DATETIME NOT NULL, 
	CONSTRAINT pk_commit_ledger PRIMARY KEY (writer)
);
INSERT INTO "commit_ledger" VALUES('writer-663d23c9e3b527c323c158a6bcbb77049dbd6',14,'2026-12-30 04:21:18');
INSERT INTO "commit_ledger" VALUES('writer-663d23d4d81f1a2c5604fe59e74506721caa2',118,'2026-12-30 04:21:40');
CREATE TABLE file_chunks (
	file_id TEXT NOT NULL, 
	start BIGINT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_file_chunks PRIMARY KEY (file_id, start), 
	CONSTRAINT fk_file_chunks_file_id FOREIGN KEY(file_id) REFERENCES files (id)
);
INSERT INTO "file_chunks" VALUES('file-663d23e4013f0edc6e8877d12802adb735b0f',0,X'7B22637573746F6D5F6964223A2022676F6F64222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20347D7D0A7B22637573746F6D5F6964223A2022626164222C20226D6574686F64223A2022504F5354222C202275726C223A20222F76312F636861742F636F6D706C6574696F6E73222C2022626F6479223A207B226D6F64656C223A202248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C202274656D7065726174757265223A20302C202269676E6F72655F656F73223A20747275652C20226D65737361676573223A205B7B22726F6C65223A202275736572222C2022636F6E74656E74223A202248656C6C6F227D5D2C20226D61785F746F6B656E73223A20342C2022746F705F70223A20377D7D0A');
INSERT INTO "file_chunks" VALUES('file-663d23e4a8237f688d0f13b69f2770672cbb0',0,X'7B226964223A2262617463685F7265715F363633643233653430356137343164396162383934393434656463383166623738383261662D31222C22637573746F6D5F6964223A22676F6F64222C22726573706F6E7365223A7B227374617475735F636F6465223A3230302C22726571756573745F6964223A2263686174636D706C2D36363364323365343134646534346265633063663536613137313139346632393031616330222C22626F6479223A7B226964223A2263686174636D706C2D36363364323365343134646534346265633063663536613137313139346632393031616330222C226F626A656374223A22636861742E636F6D706C6574696F6E222C2263726561746564223A313739383630343439392C226D6F64656C223A2248756767696E674661636554422F536D6F6C564C4D2D3235364D2D496E737472756374222C2263686F69636573223A5B7B22696E646578223A302C226D657373616765223A7B22726F6C65223A22617373697374616E74222C22636F6E74656E74223A222048656C6C6F222C227265667573616C223A6E756C6C7D2C226C6F6770726F6273223A6E756C6C2C2266696E6973685F726561736F6E223A226C656E677468227D5D2C227573616765223A7B2270726F6D70745F746F6B656E73223A392C22636F6D706C6574696F6E5F746F6B656E73223A342C22746F74616C5F746F6B656E73223A31332C2270726F6D70745F746F6B656E735F64657461696C73223A7B226361636865645F746F6B656E73223A387D7D2C226D65746164617461223A7B7D7D7D2C226572726F72223A6E756C6C7D0A');
INSERT INTO "file_chunks" VALUES('file-663d23e4a826ad29541f1e3003288988e6c28',0,X'7B226964223A2262617463685F7265715F363633643233653430356137343164396162383934393434656463383166623738383261662D32222C22637573746F6D5F6964223A22626164222C22726573706F6E7365223A7B227374617475735F636F6465223A3430302C22726571756573745F6964223A6E756C6C2C22626F6479223A7B226572726F72223A7B226D657373616765223A2260746F705F706020697320696E76616C69643A20496E7075742073686F756C64206265206C657373207468616E206F7220657175616C20746F20312E222C2274797065223A22696E76616C69645F726571756573745F6572726F72222C22706172616D223A22746F705F70222C22636F6465223A22696E76616C69645F76616C7565227D7D7D2C226572726F72223A6E756C6C7D0A');
CREATE TABLE files (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	filename TEXT NOT NULL, 
	purpose TEXT NOT NULL, 
	size BIGINT NOT NULL, 
	visible BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	expires_at DATETIME, 
	CONSTRAINT pk_files PRIMARY KEY (id)
);
INSERT INTO "files" VALUES('file-663d23e4013f0edc6e8877d12802adb735b0f','tenant_663d23c82b9a5d987962cd8490830b1f6b873','"requests.jsonl"','batch',483,1,'2026-12-30 04:21:38.940000',NULL);
INSERT INTO "files" VALUES('file-663d23e4a8237f688d0f13b69f2770672cbb0','tenant_663d23c82b9a5d987962cd8490830b1f6b873','"batch_663d23e405a741d9ab894944edc81fb7882af_output.jsonl"','batch_output',597,1,'2026-12-30 04:21:39.640000',NULL);
INSERT INTO "files" VALUES('file-663d23e4a826ad29541f1e3003288988e6c28','tenant_663d23c82b9a5d987962cd8490830b1f6b873','"batch_663d23e405a741d9ab894944edc81fb7882af_error.jsonl"','batch_output',301,1,'2026-12-30 04:21:39.641000',NULL);
CREATE TABLE fleet (
	id TEXT NOT NULL, 
	oldest_usable_revision TEXT NOT NULL, 
	CONSTRAINT pk_fleet PRIMARY KEY (id)
);
INSERT INTO "fleet" VALUES('53c47d291aa467b2920e4ebd1244eaba','0002');
CREATE TABLE images (
	sha256 TEXT NOT NULL, 
	data BLOB NOT NULL, 
	CONSTRAINT pk_images PRIMARY KEY (sha256)
);
INSERT INTO "images" VALUES('796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01',X'89504E470D0A1A0A0000000D49484452000002000000020008020000007B1A43AD0000073449444154789CEDD7C1090341100431AFB9FC531E07618E59282982FE157D66E60340CF777B00003B0400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A29EED01B73B677B01F08799ED0517F30000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EAD91E70BB99ED0500EFF00000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A20400204A0000A2040020EA0760790AFF69B6AC070000000049454E44AE426082');
CREATE TABLE job_contents (
	job_id TEXT NOT NULL, 
	prompt TEXT, 
	answer TEXT, 
	request TEXT NOT NULL, 
	metadata TEXT NOT NULL, 
	options TEXT NOT NULL, 
	outcome TEXT, request_digest TEXT, 
	CONSTRAINT pk_job_contents PRIMARY KEY (job_id), 
	CONSTRAINT fk_job_contents_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_contents" VALUES('embd-663d23d0af0e2f8df5b1b8758fea26b09855e','A cat.','','{"prompts":[{"type":"text","text":"A cat.","images":[]}],"sampling":{"n":1,"max_tokens":0,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"embed","dimensions":4}','{}','{"encoding_format":"base64"}','{"status":"completed","choices":[{"text":"","token_ids":[],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"J2Ihv6ewUL5QFeg+3KcYPw==","label":"","call_offsets":[]}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":0},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-663d23de0e54558d50bf366becb7a15fe4806','user: [image] What is this? � Größe 😀',' The answer is

 The answer is','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":[{"sha256":"796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01","detail":"low"},"What is this? \u0000 Größe 😀"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":2,"max_tokens":3,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":0,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{"topic":"shapes"}','{"include_usage":false}','{"status":"completed","choices":[{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.276991844177246],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868497371673584],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.047043029218912125],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]},{"text":" The answer is","token_ids":[378,2988,314],"logprobs":[{"chosen":["IFRoZQ==",-1.2769954204559326],"top":[],"text_offset":0,"token_ids":[378]},{"chosen":["IGFuc3dlcg==",-2.2868540287017822],"top":[],"text_offset":4,"token_ids":[2988]},{"chosen":["IGlz",-0.04704314097762108],"top":[],"text_offset":11,"token_ids":[314]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":87,"cached_tokens":0,"completion_tokens":6},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-663d23e2650132786b4613ec985baa4ad1f32','user: Ring.','ring({})','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Ring."],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":{"tools":[{"name":"ring","description":"","parameters":"{\"type\":\"object\",\"additionalProperties\":false}","strict":false}],"allowed":["ring"],"required":true,"parallel":false},"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":60,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"","token_ids":[44,19324,79,4350,46,198,39428,1245,1799,476,2277,1002,476,24370,1799,4548,109,198,9617,19324,79,4350,46,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[{"id":"call_f30fe053339b048c82bd0788","name":"ring","arguments":"{}"}],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[0]}],"usage":{"prompt_tokens":103,"cached_tokens":3,"completion_tokens":24},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-663d23e2dc4fce08a926cf0b080946878913c','Once

Twice','assicid

ya','{"prompts":[{"type":"text","text":"Once","images":[]},{"type":"text","text":"Twice","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":1,"show_control_tokens":false},"stream":false,"version":1,"constraint":{"type":"regex","pattern":"[a-z]+","param":"regex"},"echo":{"text":true,"scores_from":0},"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":"assicid","token_ids":[25478,311],"logprobs":[{"chosen":["YXNzaWM=",-25.053361892700195],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",0.0]],"text_offset":4,"token_ids":[25478,49189]},{"chosen":["aWQ=",-5.488744735717773],"top":[["Cg==",-2.6010472774505615]],"text_offset":9,"token_ids":[311,198]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"Once","logprobs":[{"chosen":["T25jZQ==",null],"top":[],"text_offset":0,"token_ids":[6403]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]},{"text":"ya","token_ids":[105,81],"logprobs":[{"chosen":["eQ==",-5.829133987426758],"top":[["IGFz",-0.8075217008590698]],"text_offset":5,"token_ids":[105,347]},{"chosen":["YQ==",-6.218005657196045],"top":[["IGFuZA==",-2.2765555381774902]],"text_offset":6,"token_ids":[81,284]}],"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":2,"cached_tokens":0,"text":"Twice","logprobs":[{"chosen":["VHc=",null],"top":[],"text_offset":0,"token_ids":[21476]},{"chosen":["aWNl",-26.587013244628906],"top":[["PGZha2VfdG9rZW5fYXJvdW5kX2ltYWdlPg==",-7.867782187531702e-6]],"text_offset":2,"token_ids":[569,49189]}]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":3,"cached_tokens":0,"completion_tokens":4},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('gen-663d23e306ffa27f51a34448af5900d95b23c','Once','','{"prompts":[{"type":"text","text":"Once","images":[]}],"sampling":{"n":1,"max_tokens":2,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":{"text":false,"scores_from":null},"task":"generate","dimensions":null}','{}','{"is_list":false,"spell":false}','{"status":"completed","choices":[{"text":"","token_ids":[49189,49154],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":{"num_tokens":1,"cached_tokens":0,"text":"","logprobs":[]},"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":1,"cached_tokens":0,"completion_tokens":2},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_663d23e373874245e929c7342bb928a714e01','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":null,"background":false,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":9,"cached_tokens":3,"completion_tokens":2},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('resp_663d23e3ac9c1007c5e7b0668745b257d7ef4','user: Hello
assistant:  Hello
user: And?',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"assistant","parts":[" Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""},{"role":"user","parts":["And?"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":false,"top_logprobs":null,"show_control_tokens":false},"stream":true,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"store":true,"temperature":1.0,"top_p":1.0,"top_logprobs":0,"parallel_tool_calls":true,"instructions":null,"previous_response_id":"resp_663d23e373874245e929c7342bb928a714e01","background":true,"max_output_tokens":4,"tools":[],"text":{"format":{"type":"text"}},"tool_choice":"auto"}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279],"logprobs":null,"finish_reason":"stop","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":22,"cached_tokens":9,"completion_tokens":2},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('chatcmpl-663d23e414de44bec0cf56a171194f2901ac0','user: Hello',' Hello','{"prompts":[{"type":"chat","messages":[{"role":"user","parts":["Hello"],"name":null,"tool_calls":[],"tool_call_id":null,"reasoning":""}],"tools":null,"template_variables":"{}"}],"sampling":{"n":1,"max_tokens":4,"min_tokens":0,"temperature":0.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"completed","choices":[{"text":" Hello","token_ids":[38699,49279,2,1],"logprobs":null,"finish_reason":"length","reasoning":"","tool_calls":[],"echo":null,"reasoning_tokens":0,"vector":"","label":"","call_offsets":[]}],"usage":{"prompt_tokens":9,"cached_tokens":8,"completion_tokens":4},"error":null,"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-663d23e4b664048b63d4525ac046ca1f4cb0b','Hello','','{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}','{"status":"cancelled","choices":[],"usage":{"prompt_tokens":0,"cached_tokens":0,"completion_tokens":0},"error":{"status":400,"code":"cancelled","message":"The request was cancelled.","param":null},"version":1}',NULL);
INSERT INTO "job_contents" VALUES('cmpl-663d23e4c39c65dfc9423ec1064fe4396f1dc','Hello',NULL,'{"prompts":[{"type":"text","text":"Hello","images":[]}],"sampling":{"n":1,"max_tokens":3,"min_tokens":0,"temperature":1.0,"top_p":1.0,"top_k":0,"min_p":0.0,"seed":null,"frequency_penalty":0.0,"presence_penalty":0.0,"repetition_penalty":1.0,"logit_bias":{},"stop":[],"stop_token_ids":[],"ignore_eos":true,"top_logprobs":null,"show_control_tokens":false},"stream":false,"version":1,"constraint":null,"echo":null,"task":"generate","dimensions":null}','{}','{"include_usage":false}',NULL,NULL);
CREATE TABLE job_images (
	job_id TEXT NOT NULL, 
	sha256 TEXT NOT NULL, 
	CONSTRAINT pk_job_images PRIMARY KEY (job_id, sha256), 
	CONSTRAINT fk_job_images_job_id FOREIGN KEY(job_id) REFERENCES jobs (id), 
	CONSTRAINT fk_job_images_sha256 FOREIGN KEY(sha256) REFERENCES images (sha256)
);
INSERT INTO "job_images" VALUES('chatcmpl-663d23de0e54558d50bf366becb7a15fe4806','796f8ab397e29551addf0289aca4b458d29ec0334d38bea8ab5178caef2cde01');
CREATE TABLE job_labels (
	job_id TEXT NOT NULL, 
	label TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	CONSTRAINT pk_job_labels PRIMARY KEY (job_id, label), 
	CONSTRAINT fk_job_labels_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
INSERT INTO "job_labels" VALUES('chatcmpl-663d23de0e54558d50bf366becb7a15fe4806','47b6dafb618c667ead4cf5814fb71d770e0925acabb6bfcb0f8136f8602c6ce8','tenant_663d23c82b9a5d987962cd8490830b1f6b873','2026-12-30 04:21:32.702000');
CREATE TABLE jobs (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	key_name TEXT, 
	batch_id TEXT, 
	rank TEXT, 
	idempotency_key TEXT, 
	endpoint TEXT NOT NULL, 
	model TEXT NOT NULL, 
	lane TEXT NOT NULL, 
	status TEXT NOT NULL, 
	error_code TEXT, 
	error_status INTEGER, 
	content TEXT NOT NULL, 
	reply_to TEXT, 
	announce BOOLEAN NOT NULL, 
	dispatch INTEGER NOT NULL, 
	confirmed BOOLEAN NOT NULL, 
	attempts INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	worker TEXT, 
	fingerprint TEXT, 
	cancel_requested BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	day DATE NOT NULL, 
	dispatched_at DATETIME NOT NULL, 
	deadline DATETIME NOT NULL, 
	started_at DATETIME, 
	finished_at DATETIME, 
	prefill_ms FLOAT, 
	choices INTEGER NOT NULL, 
	images INTEGER NOT NULL, 
	estimated_tokens BIGINT NOT NULL, 
	prompt_tokens BIGINT, 
	cached_tokens BIGINT, 
	completion_tokens BIGINT, 
	outcome_bytes BIGINT, job_version INTEGER DEFAULT '1' NOT NULL, pool TEXT, task TEXT, earlier_usage TEXT, partial_usage TEXT, min_length BIGINT, 
	CONSTRAINT pk_jobs PRIMARY KEY (id)
);
INSERT INTO "jobs" VALUES('embd-663d23d0af0e2f8df5b1b8758fea26b09855e','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/embeddings','HuggingFaceTB/SmolLM2-135M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-d840e12a',0,1,0,1,0,'vm-12887-1508','d63ff523a805',0,'2026-12-30 04:21:18.679000','2026-12-30','2026-12-30 04:21:18.679000','2126-12-06 04:21:18.679000','2026-12-30 04:21:18.689000','2026-12-30 04:21:18.814000',1.15945145999830856453e+02,1,0,8,3,0,0,322,1,'HuggingFaceTB/SmolLM2-135M-Instruct.980fe9634144','embed',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-663d23de0e54558d50bf366becb7a15fe4806','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:32.702000','2026-12-30','2026-12-30 04:21:32.702000','2126-12-06 04:21:32.702000','2026-12-30 04:21:32.719000','2026-12-30 04:21:37.082000',4.22530787100004090461e+03,2,1,62,87,0,6,1048,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-663d23e240053b6a9da367e2d2a169dc82756','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'purged','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:37.094000','2026-12-30','2026-12-30 04:21:37.094000','2126-12-06 04:21:37.094000','2026-12-30 04:21:37.096000','2026-12-30 04:21:37.236000',1.38111194999510189518e+02,1,0,32,12,3,1,306,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-663d23e2650132786b4613ec985baa4ad1f32','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:37.248000','2026-12-30','2026-12-30 04:21:37.248000','2126-12-06 04:21:37.248000','2026-12-30 04:21:37.250000','2026-12-30 04:21:37.724000',3.8434512699950573733e+02,1,0,122,103,3,24,480,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-663d23e2dc4fce08a926cf0b080946878913c','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/completions','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:37.733000','2026-12-30','2026-12-30 04:21:37.733000','2126-12-06 04:21:37.733000','2026-12-30 04:21:37.735000','2026-12-30 04:21:37.898000',9.61548659997788490727e+01,2,0,19,3,0,4,1384,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('gen-663d23e306ffa27f51a34448af5900d95b23c','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/generate','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:37.908000','2026-12-30','2026-12-30 04:21:37.908000','2126-12-06 04:21:37.908000','2026-12-30 04:21:37.911000','2026-12-30 04:21:38.024000',5.81044799992014304734e+01,1,0,9,1,0,2,365,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('resp_663d23e373874245e929c7342bb928a714e01','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept','gateway-vm-34c7f7b0',0,1,0,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:38.354000','2026-12-30','2026-12-30 04:21:38.354000','2126-12-06 04:21:38.354000','2026-12-30 04:21:38.357000','2026-12-30 04:21:38.567000',1.38227022000137367285e+02,1,0,33,9,3,2,315,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('resp_663d23e3ac9c1007c5e7b0668745b257d7ef4','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/responses','HuggingFaceTB/SmolVLM-256M-Instruct','interactive','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:38.591000','2026-12-30','2026-12-30 04:21:38.591000','2126-12-06 04:21:38.591000','2026-12-30 04:21:38.595000','2026-12-30 04:21:38.903000',2.3438990199974796269e+02,1,0,68,22,9,2,316,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('chatcmpl-663d23e414de44bec0cf56a171194f2901ac0','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin','batch_663d23e405a741d9ab894944edc81fb7882af','z000000001',NULL,'/v1/chat/completions','HuggingFaceTB/SmolVLM-256M-Instruct','batch','completed',NULL,NULL,'kept',NULL,0,1,1,1,0,'vm-12943-0bec','a2eaeed93213',0,'2026-12-30 04:21:39.015000','2026-12-30','2026-12-30 04:21:39.119000','2026-12-31 04:21:38.956000','2026-12-30 04:21:39.122000','2026-12-30 04:21:39.374000',6.58673480002107680775e+01,1,0,33,9,8,4,321,1,'HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-663d23e4b664048b63d4525ac046ca1f4cb0b','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','cancelled','cancelled',400,'kept',NULL,0,1,1,0,0,NULL,NULL,1,'2026-12-30 04:21:39.675000','2026-12-30','2026-12-30 04:21:39.675000','2126-12-06 04:21:39.675000',NULL,'2026-12-30 04:21:39.687000',NULL,1,0,10,0,0,0,NULL,1,'later','generate',NULL,NULL,NULL);
INSERT INTO "jobs" VALUES('cmpl-663d23e4c39c65dfc9423ec1064fe4396f1dc','tenant_663d23c82b9a5d987962cd8490830b1f6b873','admin',NULL,NULL,NULL,'/v1/completions','later','interactive','queued',NULL,NULL,'kept',NULL,1,1,1,0,0,NULL,NULL,0,'2026-12-30 04:21:39.729000','2026-12-30','2026-12-30 04:21:39.729000','2126-12-06 04:21:39.729000',NULL,NULL,NULL,1,0,10,NULL,NULL,NULL,NULL,1,'later','generate',NULL,NULL,NULL);
CREATE TABLE past_attempts (
	job_id TEXT NOT NULL, 
	number INTEGER NOT NULL, 
	worker TEXT NOT NULL, 
	started_at DATETIME NOT NULL, 
	ended_at DATETIME NOT NULL, 
	ending TEXT NOT NULL, 
	CONSTRAINT pk_past_attempts PRIMARY KEY (job_id, number), 
	CONSTRAINT fk_past_attempts_job_id FOREIGN KEY(job_id) REFERENCES jobs (id)
);
CREATE TABLE tasks (
	kind TEXT NOT NULL, 
	subject TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	due_at DATETIME NOT NULL, 
	leased BOOLEAN NOT NULL, 
	lease BIGINT NOT NULL, 
	CONSTRAINT pk_tasks PRIMARY KEY (kind, subject)
);
INSERT INTO "tasks" VALUES('announcements','','','2026-12-30 04:21:40.727000',0,9);
INSERT INTO "tasks" VALUES('retention','','','2026-12-30 04:21:42.544000',0,3);
CREATE TABLE tenants (
	id TEXT NOT NULL, 
	requests_per_minute BIGINT, 
	tokens_per_minute BIGINT, 
	max_in_flight BIGINT, 
	CONSTRAINT pk_tenants PRIMARY KEY (id)
);
INSERT INTO "tenants" VALUES('default',NULL,NULL,NULL);
INSERT INTO "tenants" VALUES('tenant_663d23c82b9a5d987962cd8490830b1f6b873',NULL,NULL,NULL);
CREATE TABLE webhook_deliveries (
	id TEXT NOT NULL, 
	endpoint_id TEXT NOT NULL, 
	event TEXT NOT NULL, 
	failures INTEGER NOT NULL, 
	CONSTRAINT pk_webhook_deliveries PRIMARY KEY (id)
);
CREATE TABLE webhook_endpoints (
	id TEXT NOT NULL, 
	tenant TEXT NOT NULL, 
	settings TEXT NOT NULL, 
	secret TEXT NOT NULL, 
	old_secret TEXT, 
	old_secret_until DATETIME, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT pk_webhook_endpoints PRIMARY KEY (id)
);
INSERT INTO "webhook_endpoints" VALUES('whe_663d23e4d5cebb19dfcdd31404214b263efce','tenant_663d23c82b9a5d987962cd8490830b1f6b873','{"name":"mine","url":"http://127.0.0.1:33545/hook","event_types":["batch.expired"]}','whsec_N5VMU8A2F7gaz+AiCOEXFlMAXrdyD+HHi5VbBK0Fsow=',NULL,NULL,'2026-12-30 04:21:39.804000','2026-12-30 04:21:39.804000');
CREATE TABLE workers (
	id TEXT NOT NULL, 
	model TEXT NOT NULL, 
	source TEXT NOT NULL, 
	host TEXT NOT NULL, 
	pid INTEGER NOT NULL, 
	device TEXT NOT NULL, 
	task TEXT NOT NULL, 
	accepts_images BOOLEAN NOT NULL, 
	context_length INTEGER NOT NULL, 
	slots INTEGER NOT NULL, 
	kv_total BIGINT NOT NULL, 
	state TEXT NOT NULL, 
	running INTEGER NOT NULL, 
	kv_used BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_seen DATETIME NOT NULL, pool TEXT, fingerprint TEXT, sampling_defaults TEXT, job_version INTEGER DEFAULT '1' NOT NULL, max_length BIGINT, 
	CONSTRAINT pk_workers PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES('vm-12943-0bec','HuggingFaceTB/SmolVLM-256M-Instruct','HuggingFaceTB/SmolVLM-256M-Instruct','vm',12943,'cpu','generate',1,8192,16,11650,'stopped',0,0,'2026-12-30 04:21:32.122000','2026-12-30 04:21:40.121000','HuggingFaceTB/SmolVLM-256M-Instruct.26db74990d7a','a2eaeed93213','{}',1,8192);
INSERT INTO "workers" VALUES('gone','later','s','host',1,'cpu','generate',0,64,4,64,'stopped',0,0,'2026-12-30 04:21:39.665000','2026-12-30 04:21:39.665000','later','','{}',1,64);
CREATE INDEX ix_jobs_active ON jobs (worker) WHERE finished_at IS NULL AND dispatch > 0;
CREATE INDEX ix_jobs_created_at ON jobs (created_at);
CREATE INDEX ix_jobs_held ON jobs (batch_id, model, tenant, rank, created_at) WHERE finished_at IS NULL AND dispatch = 0;
CREATE UNIQUE INDEX ix_jobs_idempotency_key ON jobs (tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;
CREATE INDEX ix_jobs_kept ON jobs (created_at) WHERE content = 'kept';
CREATE INDEX ix_jobs_of_batch ON jobs (batch_id, status) WHERE batch_id IS NOT NULL;
CREATE INDEX ix_jobs_listed ON jobs (created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_of_tenant ON jobs (tenant, created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_of_model ON jobs (model, created_at) WHERE lane != 'batch';
CREATE INDEX ix_jobs_unsuccessful ON jobs (created_at, status) WHERE error_code IS NOT NULL;
CREATE INDEX ix_jobs_ended ON jobs (finished_at) WHERE completion_tokens IS NOT NULL;
CREATE INDEX ix_jobs_usage ON jobs (day, model, key_name, prompt_tokens, cached_tokens, completion_tokens) WHERE completion_tokens IS NOT NULL;
CREATE INDEX ix_jobs_spent ON jobs (key_name, finished_at) WHERE key_name IS NOT NULL AND finished_at IS NOT NULL AND rank IS NULL;
CREATE INDEX ix_jobs_transient ON jobs (finished_at) WHERE content = 'transient' AND batch_id IS NULL;
CREATE INDEX ix_jobs_unannounced ON jobs (finished_at) WHERE announce = true AND finished_at IS NOT NULL;
CREATE INDEX ix_job_labels_label ON job_labels (label, created_at, tenant);
CREATE INDEX ix_job_images_sha256 ON job_images (sha256);
CREATE INDEX ix_files_created_at ON files (created_at);
CREATE INDEX ix_files_expires_at ON files (expires_at);
CREATE INDEX ix_files_of_tenant ON files (tenant, created_at);
CREATE INDEX ix_batches_error_file_id ON batches (error_file_id);
CREATE INDEX ix_batches_of_tenant ON batches (tenant, created_at);
CREATE INDEX ix_batches_output_file_id ON batches (output_file_id);
CREATE INDEX ix_batches_stage ON batches (stage);
CREATE UNIQUE INDEX ix_batch_lines_custom_id ON batch_lines (batch_id, custom_id);
CREATE INDEX ix_webhook_endpoints_of_tenant ON webhook_endpoints (tenant, created_at);
CREATE INDEX ix_tasks_due_at ON tasks (kind, due_at);
CREATE VIEW request_log AS
        SELECT id, created_at, endpoint, model, key_name, batch_id, status, error_code, worker,
               attempts, images, prompt_tokens, cached_tokens, completion_tokens,
               round((julianday(started_at) - julianday(created_at)) * 86400000) AS queue_ms,
               round((julianday(started_at) - julianday(created_at)) * 86400000) + round(prefill_ms) AS first_token_ms,
               round((julianday(finished_at) - julianday(created_at)) * 86400000) AS total_ms,
               day, finished_at
        FROM jobs;
CREATE VIEW conversations AS
        SELECT id, created_at, model, key_name, prompt, answer
        FROM jobs JOIN job_contents ON job_id = id
        WHERE content = 'kept';
CREATE VIEW usage_daily AS
        SELECT day, model, key_name, count(*) AS requests,
               CAST(sum(prompt_tokens) AS bigint) AS prompt_tokens,
               CAST(sum(cached_tokens) AS bigint) AS cached_tokens,
               CAST(sum(completion_tokens) AS bigint) AS completion_tokens
        FROM jobs
        WHERE completion_tokens IS NOT NULL
        GROUP BY day, model, key_name;
CREATE VIEW attempt_log AS
        SELECT job_id AS id, number AS attempt, worker, started_at, ended_at, ending
        FROM past_attempts
        UNION ALL
        SELECT id, attempts, worker, started_at, finished_at, status
        FROM jobs
        WHERE worker IS NOT NULL;
CREATE VIEW worker_status AS
        SELECT id AS worker, model, host, pid, device,
               CASE WHEN state = 'stopped' OR last_seen > strftime('%Y-%m-%d %H:%M:%f', 'now', '-15 seconds')
                    THEN state ELSE 'lost' END AS state,
               running, slots, kv_used, kv_total, started_at, last_seen
        FROM workers;
CREATE INDEX ix_jobs_lines ON jobs (batch_id, created_at) WHERE lane = 'batch';
CREATE INDEX ix_jobs_released_lines ON jobs (tenant, finished_at) WHERE rank IS NOT NULL AND key_name IS NOT NULL AND dispatch != 0;
CREATE UNIQUE INDEX ix_batches_idempotency_key ON batches (tenant, idempotency_key);
CREATE INDEX ix_batches_input_file_id ON batches (input_file_id);
CREATE INDEX ix_batches_unpurged ON batches (ended_at) WHERE purged_at IS NULL;
COMMIT;
