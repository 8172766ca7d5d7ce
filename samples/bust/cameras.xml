<?xml version='1.0' encoding='UTF-8'?>
<document version="1.5.0">
  <chunk label="sample" enabled="true">
    <sensors>
      <sensor id="0" label="cam_01 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4850.0587</f>
          <cx>-4.3190402</cx>
          <cy>-3.9470042</cy>
          <b1>-0.18945399</b1>
          <b2>0.44752069</b2>
          <k1>-0.078402685</k1>
          <k2>0.097178033</k2>
          <p1>2.3190527e-06</p1>
          <p2>-0.00035936373</p2>
        </calibration>
      </sensor>
      <sensor id="1" label="cam_02 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4864.2436</f>
          <cx>-19.685937</cx>
          <cy>4.6812806</cy>
          <b1>0.085811596</b1>
          <b2>-0.30248174</b2>
          <k1>-0.082139218</k1>
          <k2>0.09389065</k2>
          <p1>-0.00016014</p1>
          <p2>-0.0004097958</p2>
        </calibration>
      </sensor>
      <sensor id="2" label="cam_03 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4912.2302</f>
          <cx>17.207889</cx>
          <cy>-6.4283278</cy>
          <b1>-0.082966427</b1>
          <b2>-0.087034729</b2>
          <k1>-0.069696853</k1>
          <k2>0.074785542</k2>
          <p1>-0.00018548046</p1>
          <p2>0.00063177999</p2>
        </calibration>
      </sensor>
      <sensor id="3" label="cam_04 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4903.269</f>
          <cx>17.747487</cx>
          <cy>14.430468</cy>
          <b1>-1.0637209</b1>
          <b2>0.57966212</b2>
          <k1>-0.089116879</k1>
          <k2>0.095341715</k2>
          <p1>-2.5066608e-05</p1>
          <p2>-0.00014570217</p2>
        </calibration>
      </sensor>
      <sensor id="4" label="cam_05 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4919.3221</f>
          <cx>14.899158</cx>
          <cy>-11.809506</cy>
          <b1>-0.064748335</b1>
          <b2>0.17189693</b2>
          <k1>-0.066888063</k1>
          <k2>0.11033429</k2>
          <p1>-0.00019417171</p1>
          <p2>-0.00038558505</p2>
        </calibration>
      </sensor>
      <sensor id="5" label="cam_06 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4953.407</f>
          <cx>-11.651912</cx>
          <cy>-3.0033749</cy>
          <b1>0.81565615</b1>
          <b2>-0.28816457</b2>
          <k1>-0.06974747</k1>
          <k2>0.1214332</k2>
          <p1>0.00043601022</p1>
          <p2>0.00071775304</p2>
        </calibration>
      </sensor>
      <sensor id="6" label="cam_07 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4884.2901</f>
          <cx>-3.3673054</cx>
          <cy>-8.529316</cy>
          <b1>0.21271263</b1>
          <b2>0.17082281</b2>
          <k1>-0.085333948</k1>
          <k2>0.057452237</k2>
          <p1>-0.00088648711</p1>
          <p2>-1.8228958e-07</p2>
        </calibration>
      </sensor>
      <sensor id="7" label="cam_08 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4960.4298</f>
          <cx>7.0974569</cx>
          <cy>5.6428079</cy>
          <b1>-0.9737835</b1>
          <b2>-0.26001189</b2>
          <k1>-0.091771816</k1>
          <k2>0.08772222</k2>
          <p1>3.1373224e-05</p1>
          <p2>0.00032349608</p2>
        </calibration>
      </sensor>
      <sensor id="8" label="cam_09 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4897.1502</f>
          <cx>-7.9654068</cx>
          <cy>-12.477186</cy>
          <b1>0.82144735</b1>
          <b2>0.31753936</b2>
          <k1>-0.06553807</k1>
          <k2>0.096371815</k2>
          <p1>-0.00050218511</p1>
          <p2>0.00033551826</p2>
        </calibration>
      </sensor>
      <sensor id="9" label="cam_10 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4900.971</f>
          <cx>8.1182387</cx>
          <cy>0.9360142</cy>
          <b1>-0.37420807</b1>
          <b2>0.25963273</b2>
          <k1>-0.066128389</k1>
          <k2>0.1090573</k2>
          <p1>0.00037892641</p1>
          <p2>8.9777269e-05</p2>
        </calibration>
      </sensor>
      <sensor id="10" label="cam_11 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4970.1614</f>
          <cx>-19.630127</cx>
          <cy>9.6702782</cy>
          <b1>-0.55665112</b1>
          <b2>0.36765868</b2>
          <k1>-0.093602829</k1>
          <k2>0.071386375</k2>
          <p1>0.0001150144</p1>
          <p2>-5.8115371e-05</p2>
        </calibration>
      </sensor>
      <sensor id="11" label="cam_12 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4887.6023</f>
          <cx>7.6129055</cx>
          <cy>22.858532</cy>
          <b1>-0.88283967</b1>
          <b2>-0.06385581</b2>
          <k1>-0.079434595</k1>
          <k2>0.087805805</k2>
          <p1>0.00053038386</p1>
          <p2>0.00032283381</p2>
        </calibration>
      </sensor>
      <sensor id="12" label="cam_13 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4887.9946</f>
          <cx>7.3675024</cx>
          <cy>-15.735828</cy>
          <b1>0.18426492</b1>
          <b2>-0.10760853</b2>
          <k1>-0.072998428</k1>
          <k2>0.084221392</k2>
          <p1>-0.00024186637</p1>
          <p2>-0.00010716897</p2>
        </calibration>
      </sensor>
      <sensor id="13" label="cam_14 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4941.1206</f>
          <cx>-8.709998</cx>
          <cy>17.945191</cy>
          <b1>-0.97709177</b1>
          <b2>-0.19910878</b2>
          <k1>-0.1060652</k1>
          <k2>0.081886757</k2>
          <p1>-0.00039623353</p1>
          <p2>-0.00038082402</p2>
        </calibration>
      </sensor>
      <sensor id="14" label="cam_15 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4944.4333</f>
          <cx>14.0077</cx>
          <cy>18.704295</cy>
          <b1>-0.19865419</b1>
          <b2>0.30735476</b2>
          <k1>-0.10295085</k1>
          <k2>0.064242571</k2>
          <p1>-5.1594423e-05</p1>
          <p2>-0.00013084487</p2>
        </calibration>
      </sensor>
      <sensor id="15" label="cam_16 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4947.7248</f>
          <cx>5.8256473</cx>
          <cy>-20.611459</cy>
          <b1>0.14597452</b1>
          <b2>0.403683</b2>
          <k1>-0.098457783</k1>
          <k2>0.075967505</k2>
          <p1>8.6384438e-05</p1>
          <p2>-0.0004544811</p2>
        </calibration>
      </sensor>
      <sensor id="16" label="cam_17 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4899.0729</f>
          <cx>6.0917023</cx>
          <cy>11.513154</cy>
          <b1>1.5831982</b1>
          <b2>-0.3596935</b2>
          <k1>-0.066663665</k1>
          <k2>0.09332568</k2>
          <p1>-0.00015601922</p1>
          <p2>0.00032244049</p2>
        </calibration>
      </sensor>
      <sensor id="17" label="cam_18 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4852.1163</f>
          <cx>11.108573</cx>
          <cy>15.556416</cy>
          <b1>-0.73991149</b1>
          <b2>-0.38801081</b2>
          <k1>-0.10768914</k1>
          <k2>0.083624072</k2>
          <p1>-0.00057018905</p1>
          <p2>2.9057365e-05</p2>
        </calibration>
      </sensor>
      <sensor id="18" label="cam_19 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4924.9366</f>
          <cx>-17.315533</cx>
          <cy>22.103759</cy>
          <b1>-0.11898475</b1>
          <b2>0.46036015</b2>
          <k1>-0.06712207</k1>
          <k2>0.07622383</k2>
          <p1>-0.00066314235</p1>
          <p2>0.00035354345</p2>
        </calibration>
      </sensor>
      <sensor id="19" label="cam_20 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4935.377</f>
          <cx>9.0979353</cx>
          <cy>-16.841815</cy>
          <b1>1.1978231</b1>
          <b2>-0.40082993</b2>
          <k1>-0.078539817</k1>
          <k2>0.071375341</k2>
          <p1>2.8390857e-05</p1>
          <p2>-5.4355779e-05</p2>
        </calibration>
      </sensor>
      <sensor id="20" label="cam_21 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4900.4451</f>
          <cx>-1.872596</cx>
          <cy>9.3400089</cy>
          <b1>0.82705486</b1>
          <b2>-0.0039375989</b2>
          <k1>-0.087613011</k1>
          <k2>0.096274082</k2>
          <p1>-0.00061577171</p1>
          <p2>0.00012870738</p2>
        </calibration>
      </sensor>
      <sensor id="21" label="cam_22 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4838.6885</f>
          <cx>8.4938666</cx>
          <cy>8.4785941</cy>
          <b1>-1.2307884</b1>
          <b2>0.066212947</b2>
          <k1>-0.076528894</k1>
          <k2>0.11016927</k2>
          <p1>-0.00051252021</p1>
          <p2>0.00032212093</p2>
        </calibration>
      </sensor>
      <sensor id="22" label="cam_23 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4986.4562</f>
          <cx>6.344456</cx>
          <cy>10.383893</cy>
          <b1>-1.4686809</b1>
          <b2>0.33886746</b2>
          <k1>-0.10512593</k1>
          <k2>0.092000951</k2>
          <p1>0.00033802496</p1>
          <p2>-0.00037792537</p2>
        </calibration>
      </sensor>
      <sensor id="23" label="cam_24 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4853.3945</f>
          <cx>-20.421837</cx>
          <cy>25.275811</cy>
          <b1>1.6459655</b1>
          <b2>-0.083495178</b2>
          <k1>-0.084094439</k1>
          <k2>0.085164582</k2>
          <p1>0.00013000239</p1>
          <p2>-0.00026278088</p2>
        </calibration>
      </sensor>
      <sensor id="24" label="cam_25 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4898.4398</f>
          <cx>6.8118845</cx>
          <cy>8.773689</cy>
          <b1>-0.17547517</b1>
          <b2>-0.2654155</b2>
          <k1>-0.084505273</k1>
          <k2>0.15079629</k2>
          <p1>-0.00057088604</p1>
          <p2>-0.00010964831</p2>
        </calibration>
      </sensor>
      <sensor id="25" label="cam_26 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4869.7894</f>
          <cx>0.38687835</cx>
          <cy>5.1549356</cy>
          <b1>-0.25434725</b1>
          <b2>-0.44063472</b2>
          <k1>-0.071846992</k1>
          <k2>0.078572124</k2>
          <p1>0.00028145365</p1>
          <p2>-1.1075013e-05</p2>
        </calibration>
      </sensor>
      <sensor id="26" label="cam_27 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4885.0091</f>
          <cx>-16.052152</cx>
          <cy>8.1695632</cy>
          <b1>-0.13955992</b1>
          <b2>-0.66716416</b2>
          <k1>-0.080810641</k1>
          <k2>0.063878712</k2>
          <p1>0.00064675382</p1>
          <p2>0.00034683017</p2>
        </calibration>
      </sensor>
      <sensor id="27" label="cam_28 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4939.324</f>
          <cx>-1.9240514</cx>
          <cy>-7.7211774</cy>
          <b1>0.077704145</b1>
          <b2>-0.23979157</b2>
          <k1>-0.068986858</k1>
          <k2>0.080598895</k2>
          <p1>-3.8478955e-05</p1>
          <p2>-0.00030174146</p2>
        </calibration>
      </sensor>
      <sensor id="28" label="cam_29 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4882.5693</f>
          <cx>-13.245598</cx>
          <cy>-7.7731276</cy>
          <b1>-0.096774632</b1>
          <b2>0.089485179</b2>
          <k1>-0.08502887</k1>
          <k2>0.082660093</k2>
          <p1>0.00062586379</p1>
          <p2>-0.00016935686</p2>
        </calibration>
      </sensor>
      <sensor id="29" label="cam_30 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4826.3987</f>
          <cx>2.8785602</cx>
          <cy>2.9227857</cy>
          <b1>0.22424331</b1>
          <b2>-0.78944721</b2>
          <k1>-0.097831369</k1>
          <k2>0.091876472</k2>
          <p1>-2.5963158e-05</p1>
          <p2>0.0001596654</p2>
        </calibration>
      </sensor>
      <sensor id="30" label="cam_31 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4935.9283</f>
          <cx>-7.2094387</cx>
          <cy>-9.3303149</cy>
          <b1>0.76468335</b1>
          <b2>0.030728923</b2>
          <k1>-0.084380529</k1>
          <k2>0.09697079</k2>
          <p1>0.00020265881</p1>
          <p2>0.00044027453</p2>
        </calibration>
      </sensor>
      <sensor id="31" label="cam_32 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4828.8396</f>
          <cx>-28.752281</cx>
          <cy>15.055563</cy>
          <b1>0.88633752</b1>
          <b2>0.07243664</b2>
          <k1>-0.075028511</k1>
          <k2>0.12563925</k2>
          <p1>-0.00050830436</p1>
          <p2>-9.9449357e-05</p2>
        </calibration>
      </sensor>
      <sensor id="32" label="cam_33 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4886.8048</f>
          <cx>3.2190025</cx>
          <cy>10.805789</cy>
          <b1>0.021684202</b1>
          <b2>-0.20242043</b2>
          <k1>-0.083003544</k1>
          <k2>0.066479532</k2>
          <p1>-0.00023812267</p1>
          <p2>-0.00012750764</p2>
        </calibration>
      </sensor>
      <sensor id="33" label="cam_34 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4876.0918</f>
          <cx>27.508785</cx>
          <cy>-7.589532</cy>
          <b1>0.23560372</b1>
          <b2>0.31503852</b2>
          <k1>-0.075997193</k1>
          <k2>0.10240102</k2>
          <p1>-0.00035025279</p1>
          <p2>0.00039700386</p2>
        </calibration>
      </sensor>
      <sensor id="34" label="cam_35 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4948.2993</f>
          <cx>25.834571</cx>
          <cy>5.832616</cy>
          <b1>-0.2683037</b1>
          <b2>-0.17994345</b2>
          <k1>-0.050261994</k1>
          <k2>0.07610146</k2>
          <p1>0.00041652072</p1>
          <p2>-0.00012894238</p2>
        </calibration>
      </sensor>
      <sensor id="35" label="cam_36 (28mm)" type="frame">
        <resolution width="4000" height="3000" />
        <calibration type="frame" class="adjusted">
          <resolution width="4000" height="3000" />
          <f>4897.0669</f>
          <cx>25.816342</cx>
          <cy>21.605103</cy>
          <b1>0.8697183</b1>
          <b2>0.04753065</b2>
          <k1>-0.068507844</k1>
          <k2>0.068446325</k2>
          <p1>-0.00027623524</p1>
          <p2>8.6898232e-06</p2>
        </calibration>
      </sensor>
    </sensors>
    <cameras>
      <camera id="0" sensor_id="0" label="cam_01">
        <transform>-0.189170471821 0.409475573137 0.892493298347 -1.295655971715 0.004353053553 -0.908545599628 0.417763024119 -0.630120624911 0.981934612648 0.082913499505 0.170087530654 -0.253576695294 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="1" sensor_id="1" label="cam_02">
        <transform>0.236792533471 0.390826190390 0.889485348389 -1.109066329915 0.003592644295 -0.915868563733 0.401462161197 -0.541149101013 0.971553595536 -0.091867637780 -0.218274937016 0.283165083874 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="2" sensor_id="2" label="cam_03">
        <transform>0.637071001693 0.309209806332 0.706066451880 -1.100054501265 -0.003234064589 -0.914931298362 0.403596655219 -0.683463930852 0.770798339145 -0.259403189930 -0.581876194242 0.890291327861 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="3" sensor_id="3" label="cam_04">
        <transform>0.900226289963 0.198155589919 0.387720245852 -0.577573929188 0.023645021457 -0.911379714787 0.410886758651 -0.646385433015 0.434779875132 -0.360723408803 -0.825133372566 1.206430324561 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="4" sensor_id="4" label="cam_05">
        <transform>0.999221924406 -0.032055854369 -0.022977553981 0.010057270608 -0.021208485474 -0.927902092213 0.372220240462 -0.580586491195 -0.033252758234 -0.371443305858 -0.927859970364 1.309881730361 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="5" sensor_id="5" label="cam_06">
        <transform>0.907311209529 -0.176722443147 -0.381517427060 0.581243470660 -0.011878909850 -0.917793419085 0.396880500132 -0.633339693931 -0.420291875443 -0.355562115491 -0.834823527138 1.221918936529 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="6" sensor_id="6" label="cam_07">
        <transform>0.664094925743 -0.313471133082 -0.678758998708 0.961838605271 0.001046625147 -0.907468047529 0.420119801117 -0.633188456307 -0.747647533386 -0.279709834362 -0.602316838867 0.839404728725 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="7" sensor_id="7" label="cam_08">
        <transform>0.253188200288 -0.356853882422 -0.899194662926 1.359571486922 0.016708373408 -0.927728203910 0.372882300368 -0.618169859505 -0.967272746175 -0.109433478744 -0.228927386385 0.338580416733 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="8" sensor_id="8" label="cam_09">
        <transform>-0.180057934737 -0.384890624837 -0.905228339730 1.209479822972 0.023346109368 -0.921682140474 0.387242806401 -0.575105876978 -0.983378919499 0.048592580140 0.174941881320 -0.234375072035 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="9" sensor_id="9" label="cam_10">
        <transform>-0.142895062129 -0.045538891548 0.988689643202 -1.394594789546 0.008363000930 -0.998960823299 -0.044803278117 -0.004388830971 0.989702511583 0.001866245195 0.143127410702 -0.231251789471 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="10" sensor_id="10" label="cam_11">
        <transform>0.229712317773 -0.014822479553 0.973145695753 -1.509549610644 0.024678407069 -0.999473822278 -0.021048867062 -0.022274568027 0.972945644570 0.028850869657 -0.229225653085 0.369663559557 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="11" sensor_id="11" label="cam_12">
        <transform>0.645080698331 -0.037559599858 0.763190781587 -1.142314629057 0.006725940657 -0.998473389868 -0.054823821904 0.031013246868 0.764084847620 0.040498965226 -0.643843287962 0.965389642538 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="12" sensor_id="12" label="cam_13">
        <transform>0.911476795311 -0.017168535494 0.410993057117 -0.612061630261 -0.011308342047 -0.999796831773 -0.016685819640 -0.017596750198 0.411196027473 0.010561087344 -0.911485759858 1.380195547394 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="13" sensor_id="13" label="cam_14">
        <transform>1.000000000000 0.000000000000 0.000000000000 0.000000000000 0.000000000000 -1.000000000000 0.000000000000 0.000000000000 0.000000000000 0.000000000000 -1.000000000000 1.400000000000 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="14" sensor_id="14" label="cam_15">
        <transform>0.912878946914 0.010750015707 -0.408088796028 0.636649084552 -0.005607477637 -0.999228707822 -0.038865738875 0.007728147475 -0.408191847635 0.037768063573 -0.912114570050 1.379477308047 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="15" sensor_id="15" label="cam_16">
        <transform>0.666128599799 0.023250009137 -0.745474429880 0.990299551909 0.013732729541 -0.999726900748 -0.018908623973 -0.030042451434 -0.745710467051 0.002358176486 -0.666265966664 0.869222678292 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="16" sensor_id="16" label="cam_17">
        <transform>0.234101891305 0.005053270969 -0.972198934859 1.227780134060 -0.021234536145 -0.999721365279 -0.010309523767 -0.028002604785 -0.971980143296 0.023057672434 -0.233929358525 0.298488522928 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="17" sensor_id="17" label="cam_18">
        <transform>-0.160937323396 0.033689133473 -0.986389487081 1.573780402298 -0.008282364339 -0.999428171162 -0.032783122621 -0.002829967913 -0.986929876120 0.002893609105 0.161124320471 -0.254074485082 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="18" sensor_id="18" label="cam_19">
        <transform>-0.185529928967 -0.380970917255 0.905781323314 -1.442870542815 0.017618522138 -0.922926303020 -0.384573304939 0.545578033403 0.982480652804 -0.055391329651 0.177942595981 -0.288000390003 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="19" sensor_id="19" label="cam_20">
        <transform>0.246026888164 -0.349558153802 0.904035324205 -1.296646421686 0.002663459121 -0.932456499754 -0.361272448509 0.453173868513 0.969259344183 0.091290597416 -0.228478337130 0.330876740304 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="20" sensor_id="20" label="cam_21">
        <transform>0.638932161596 -0.302445940142 0.707313329557 -1.082509450899 -0.017680551378 -0.924999438290 -0.379556895955 0.507404479682 0.769059874770 0.230005418318 -0.596359301565 0.904844329551 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="21" sensor_id="21" label="cam_22">
        <transform>0.901517580226 -0.158370766809 0.402721681517 -0.557529939866 0.004665610099 -0.927015436169 -0.374994150870 0.479649408654 0.432717326468 0.339942761836 -0.834981816598 1.177830000728 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="22" sensor_id="22" label="cam_23">
        <transform>0.999928109555 -0.008312392660 -0.008641750440 0.028817212635 -0.011049877470 -0.918639617360 -0.394941962349 0.565530395151 -0.004655741648 0.395009060079 -0.918665426869 1.447899515194 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="23" sensor_id="23" label="cam_24">
        <transform>0.907733007400 0.140288037703 -0.395398601103 0.603549232802 -0.011674561727 -0.933627754637 -0.358054353946 0.473956389019 -0.419385850841 0.329633860896 -0.845846928153 1.242325944775 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="24" sensor_id="24" label="cam_25">
        <transform>0.639384016991 0.284304867874 -0.714394023575 1.119409298370 0.015749222822 -0.933774460282 -0.357515341357 0.483495668859 -0.768726245680 0.217338444433 -0.601518046092 0.913294422473 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="25" sensor_id="25" label="cam_26">
        <transform>0.256901624590 0.382505779210 -0.887519511985 1.364260454826 0.017363188958 -0.920019844733 -0.391486915448 0.543740778195 -0.966281571258 0.085163455594 -0.242996112888 0.360363299929 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="26" sensor_id="26" label="cam_27">
        <transform>-0.168404656320 0.376722350401 -0.910889753174 1.207024153666 0.005474856981 -0.923715894819 -0.383039125417 0.445368583643 -0.985702743057 -0.069492563397 0.153495556814 -0.214582436275 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="27" sensor_id="27" label="cam_28">
        <transform>-0.188016823663 -0.656630455846 0.730401340686 -1.190815972306 0.004636931326 -0.744249142009 -0.667886003362 1.032566291197 0.982154861968 -0.122186984063 0.142976110025 -0.221363070811 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="28" sensor_id="28" label="cam_29">
        <transform>0.247928909991 -0.665912075347 0.703628000791 -0.919176672367 -0.013347664860 -0.728583588190 -0.684826835677 0.841057736238 0.968686272966 0.160396580161 -0.189525306066 0.257831657498 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="29" sensor_id="29" label="cam_30">
        <transform>0.655688604787 -0.502705866636 0.563346487698 -0.813057939184 0.011706114070 -0.739265022070 -0.673312850046 0.923799620772 0.754940673461 0.448078161478 -0.478842918671 0.703669031523 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="30" sensor_id="30" label="cam_31">
        <transform>0.908784998763 -0.273067935754 0.315505512610 -0.403623399084 0.004046079896 -0.750325526670 -0.661056149858 0.777965519621 0.417245078175 0.602034472842 -0.680779728141 0.849293290820 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="31" sensor_id="31" label="cam_32">
        <transform>0.999885940800 0.011676832929 0.009578985480 -0.004477436053 0.015087357160 -0.743237173789 -0.668857888607 0.833748449546 -0.000690683723 0.668926120787 -0.743328573301 0.983228150557 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="32" sensor_id="32" label="cam_33">
        <transform>0.908182936120 0.288732593221 -0.303046603928 0.495013798618 0.008554482743 -0.736650597221 -0.676219430687 1.056805935270 -0.418486051578 0.611538541079 -0.671483460265 1.094499674789 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="33" sensor_id="33" label="cam_34">
        <transform>0.637073241057 0.511320427736 -0.576792081871 0.861156636767 0.018867802811 -0.758420446979 -0.651492464746 0.930557884541 -0.770572314287 0.404165616777 -0.492816865245 0.735195932085 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="34" sensor_id="34" label="cam_35">
        <transform>0.288577862129 0.643897411220 -0.708603514889 0.905727772332 -0.009338988012 -0.738161399429 -0.674559509381 0.807911403131 -0.957410883995 0.201280580827 -0.207003688349 0.253712167639 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
      <camera id="35" sensor_id="35" label="cam_36">
        <transform>-0.205432587140 0.660111067059 -0.722530851443 0.982191732907 -0.000818094101 -0.738392941823 -0.674370220419 0.866817766248 -0.978670926749 -0.137946520843 0.152230005335 -0.194143618925 0.000000000000 0.000000000000 0.000000000000 1.000000000000</transform>
        <orientation>1</orientation>
      </camera>
    </cameras>
  </chunk>
</document>
